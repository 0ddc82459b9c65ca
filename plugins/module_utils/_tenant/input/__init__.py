"""Internal: a tenant's variables, read and checked without a cluster."""
