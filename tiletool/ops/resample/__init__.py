"""The parts of `ops.resample`: filters, tables of weights, kernels, and the passes that run them."""
