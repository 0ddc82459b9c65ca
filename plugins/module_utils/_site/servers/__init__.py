"""Internal: the roles that make clusters and nodes of bare servers."""
