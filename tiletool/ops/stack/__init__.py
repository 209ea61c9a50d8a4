"""Many tensors as one."""
