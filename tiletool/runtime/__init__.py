"""Running tensors: devices, launches, presets, and the executor that pulls pieces through."""
