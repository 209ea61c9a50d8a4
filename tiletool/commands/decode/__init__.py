"""`decode`."""
