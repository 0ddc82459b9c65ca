- name: Install the GPU Operator
  hosts: localhost
  gather_facts: false
  roles:
    - gpufleet.tenancy.gpu_operator

- name: Install the central control plane
  ansible.builtin.import_playbook: ../../playbooks/steps/runai.yml

- name: Onboard the tenants
  ansible.builtin.import_playbook: gpufleet.tenancy.onboard_tenant
