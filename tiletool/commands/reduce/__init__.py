"""`reduce`."""
