"""Internal: the layers that let people into a tenant's cluster, and shut them out."""
