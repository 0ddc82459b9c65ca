"""Internal: what runs on a server, which has only Python's standard library."""
