# In the checkout:
#   ansible-galaxy collection build
#   ansible-builder build --file awx/execution-environment.yml --tag registry.example.com/gpufleet-ee:1
version: 3

images:
  base_image:
    name: quay.io/centos/centos:stream9

dependencies:
  python_interpreter:
    package_system: python3.12
    python_path: /usr/bin/python3.12
  ansible_core:
    package_pip: ansible-core==2.19.15
  ansible_runner:
    package_pip: ansible-runner==2.4.3
  # The collection brings its own list of Python libraries.
  galaxy:
    collections:
      - name: collection/gpufleet-tenancy-2.0.0.tar.gz
        type: file
  system:
    # For project updates.
    - git-core [platform:rpm]
    # For private nodes and OpenSM's host.
    - openssh-clients [platform:rpm]
    - sshpass [platform:rpm]
    # To unpack Helm.
    - gzip [platform:rpm]
    - tar [platform:rpm]

additional_build_files:
  - {src: ../gpufleet-tenancy-2.0.0.tar.gz, dest: collection}
  - {src: install-helm, dest: helm}

additional_build_steps:
  append_final:
    - ARG HELM_URL=https://get.helm.sh
    - ARG HELM_VERSION=4.2.0
    - COPY _build/helm/install-helm /tmp/install-helm
    - RUN sh /tmp/install-helm "$HELM_URL" "$HELM_VERSION" /usr/local/bin && rm /tmp/install-helm
