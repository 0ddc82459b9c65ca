galaxy_info:
  author: The gpufleet.tenancy maintainers
  description: Join servers to a vCluster as its own nodes.
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
dependencies: []
