- name: Offboard every tenant
  ansible.builtin.import_playbook: ../default/cleanup.yml

- name: Remove the central control plane
  ansible.builtin.import_playbook: ../../playbooks/steps/runai.yml
  vars:
    runai_state: absent
    runai_confirm_delete: runai

- name: Remove the GPU Operator
  ansible.builtin.import_playbook: ../gpu_operator/cleanup.yml
