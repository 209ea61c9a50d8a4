"""Kernels written on the tile engine."""
