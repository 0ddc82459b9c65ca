"""Internal: role nodewright."""
