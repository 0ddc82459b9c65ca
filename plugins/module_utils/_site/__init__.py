"""Internal: what site.yml installs, one folder for each role."""
