"""Internal: a vCluster's values, Helm release, network policies, quotas and snapshots."""
