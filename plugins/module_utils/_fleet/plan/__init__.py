"""Internal: one plan for all the tenants of a run, which are judged together."""
