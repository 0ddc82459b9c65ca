galaxy_info:
  author: The gpufleet.tenancy maintainers
  description: Install NVIDIA's Network Operator, so that pods can use RDMA.
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
dependencies: []
