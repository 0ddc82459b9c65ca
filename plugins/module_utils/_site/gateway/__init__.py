"""Internal: role identity_gateway."""
