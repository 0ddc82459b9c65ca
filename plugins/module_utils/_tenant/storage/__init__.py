"""Internal: the StorageClasses and the shared datasets that a tenant gets."""
