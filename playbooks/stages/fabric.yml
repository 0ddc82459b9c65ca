- name: Ask the fabric
  ansible.builtin.import_role:
    name: gpufleet.tenancy.tenant
    tasks_from: fabric_steps
  vars:
    __tenant_pending: "{{ __tenant_turn.fabric }}"
