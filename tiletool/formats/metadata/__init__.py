"""The descriptive metadata that several formats share."""
