"""Internal: bring tenants and the site's own state back from backups."""
