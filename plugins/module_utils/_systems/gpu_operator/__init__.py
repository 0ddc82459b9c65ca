"""Internal: the GPU Operator's health, driver, MIG layouts and container runtime."""
