"""Internal: the probe that shows whether a cluster's network plugin enforces policy."""
