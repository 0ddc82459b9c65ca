galaxy_info:
  author: The gpufleet.tenancy maintainers
  description: Give a tenant its own cluster, a GPU quota that it cannot evade, and its nodes.
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
dependencies: []
