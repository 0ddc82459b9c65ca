"""Internal: the ports, keys and files that both kinds of manager have."""
