"""Internal: backups of tenants and of the site's own state, in an S3 store."""
