"""Internal: upgrades of tenants' clusters."""
