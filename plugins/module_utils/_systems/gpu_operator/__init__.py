"""Internal: the GPU Operator's health, MIG layouts and container runtime."""
