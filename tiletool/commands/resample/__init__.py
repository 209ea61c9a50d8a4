"""`resample`."""
