namespace: gpufleet
name: tenancy
version: 2.0.0
readme: README.md
authors:
  - The gpufleet.tenancy maintainers
description: Turn a fleet of GPU servers into a multi-tenant cloud with vCluster and KAI Scheduler.
license:
  - GPL-3.0-or-later
tags:
  - cloud
  - gpu
  - infrastructure
  - kubernetes
repository: https://github.com/gpufleet/tenancy
build_ignore:
  - "*.tar.gz"
  - .*
  - Makefile
  - acceptance-reports
  - ansible.cfg
  - audit-reports
  - awx
  - benchmarks
  - collections
  - context
  - inventories/lab*
  - inventory*
  - kubeconfigs
  - "*/kubeconfigs"
  - lab
  - molecule
  - plan
  - pyproject.toml
  - requirements-dev.txt
  - tests
  - usage-reports
