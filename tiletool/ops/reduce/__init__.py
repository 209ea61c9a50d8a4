"""The parts of `ops.reduce`."""
