"""Pictures, which are decoded and encoded whole."""
