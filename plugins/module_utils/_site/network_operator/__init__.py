"""Internal: role network_operator."""
