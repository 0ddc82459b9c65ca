"""Internal: the layers that put applications into a tenant's cluster."""
