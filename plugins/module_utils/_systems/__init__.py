"""Internal: the code for each external system, in one folder per system."""
