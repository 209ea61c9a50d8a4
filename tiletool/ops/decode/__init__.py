"""Quantized tensors: how each is described, cut into pieces and read by a kernel."""
