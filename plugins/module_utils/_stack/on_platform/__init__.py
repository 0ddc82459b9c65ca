"""Internal: the engine that hands a Stack to vCluster Platform's controller."""
