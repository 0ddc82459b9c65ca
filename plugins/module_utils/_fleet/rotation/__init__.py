"""Internal: new keys for a tenant whose credentials have leaked."""
