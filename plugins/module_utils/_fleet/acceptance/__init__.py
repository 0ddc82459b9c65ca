"""Internal: test held nodes with Jobs, and release those that pass."""
