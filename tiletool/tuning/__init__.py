"""Finding a faster preset for the work at hand."""
