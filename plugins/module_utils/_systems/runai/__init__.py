"""Internal: Run:ai's REST API: clusters, departments, projects and access rules."""
