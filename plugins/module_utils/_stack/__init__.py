"""Internal: the Stack engine, which installs charts in order behind health gates."""
