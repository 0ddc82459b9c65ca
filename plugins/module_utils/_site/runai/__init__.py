"""Internal: role runai, whose parts also go into tenants' clusters."""
