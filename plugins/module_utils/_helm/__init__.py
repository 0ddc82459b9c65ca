"""Internal: the one Helm wrapper, and Helm's release records."""
