"""Checking tiletool on a GPU's machine that has no network. See docs/cuda.md."""
