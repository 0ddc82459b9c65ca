"""Internal: NVIDIA's Network Operator, and the RDMA devices that its shared device plugin offers."""
