"""TIFF, with ImageJ's, OME's and GeoTIFF's metadata."""
