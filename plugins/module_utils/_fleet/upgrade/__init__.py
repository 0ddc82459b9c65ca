"""Internal: upgrades of tenants' clusters, in batches."""
