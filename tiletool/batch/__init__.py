"""Running an operation over many files: finding them, naming the outputs, sharing out the work."""
