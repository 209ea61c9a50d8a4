"""Zarr and OME-Zarr. The documents are ours to read and write, and tensorstore codes the chunks."""
