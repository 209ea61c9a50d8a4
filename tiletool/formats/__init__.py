"""Files: what each format holds, and how it is read and written. Nothing here resamples."""
