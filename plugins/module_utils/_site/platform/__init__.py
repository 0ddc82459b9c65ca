"""Internal: role vcluster_platform."""
