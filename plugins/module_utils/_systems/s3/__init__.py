"""Internal: an S3 store, at Amazon or anywhere else."""
