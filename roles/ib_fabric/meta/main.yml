galaxy_info:
  author: The gpufleet.tenancy maintainers
  description: Harden an InfiniBand fabric, and keep each node in the partition of its owner.
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
dependencies: []
