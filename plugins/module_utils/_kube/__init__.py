"""Internal: the one Kubernetes client, with its logins, waits and locks."""
