"""Internal: what we know of each outside system, one folder for each."""
