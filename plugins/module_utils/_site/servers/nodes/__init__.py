"""Internal: role private_node."""
