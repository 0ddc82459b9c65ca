"""Internal: work on many tenants at once."""
