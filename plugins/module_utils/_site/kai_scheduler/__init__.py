"""Internal: role kai_scheduler."""
