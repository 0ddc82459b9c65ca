"""Internal: vCluster Platform's projects, instances and licence."""
