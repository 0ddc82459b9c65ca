galaxy_info:
  author: The gpufleet.tenancy maintainers
  description: Install NVIDIA Run:ai, with a central or a dedicated control plane.
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
dependencies: []
