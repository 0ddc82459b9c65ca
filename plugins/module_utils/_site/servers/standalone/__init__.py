"""Internal: role vcluster_standalone."""
