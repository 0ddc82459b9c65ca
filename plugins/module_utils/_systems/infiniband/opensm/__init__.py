"""Internal: OpenSM as the fabric's manager, through its files and tools."""
