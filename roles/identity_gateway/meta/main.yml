galaxy_info:
  author: The gpufleet.tenancy maintainers
  description: Install the identity gateway.
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
dependencies: []
