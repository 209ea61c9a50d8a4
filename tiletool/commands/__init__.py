"""What each command makes of a job's tensors and its options."""
