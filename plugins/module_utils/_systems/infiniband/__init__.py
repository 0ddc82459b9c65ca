"""Internal: a fabric's partitions and security profiles, on either kind of manager."""
