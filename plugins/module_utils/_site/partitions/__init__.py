"""Internal: the part of role ib_fabric that makes partitions follow the ledger."""
