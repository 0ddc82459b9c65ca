"""Internal: NodeWright's packages and rollouts."""
