"""NIfTI-1 and NIfTI-2, plain or gzipped. nibabel interprets the header, and the samples are streamed."""
