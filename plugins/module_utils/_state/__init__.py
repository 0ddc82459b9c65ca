"""Internal: the ledger and the other records that runs keep in the host cluster."""
