- name: Patch nodes
  ansible.builtin.import_playbook: gpufleet.tenancy.patch_nodes
  vars:
    # A survey has no mappings.
    __patch_answers: "{{ {'wait': patch_wait} | combine({'reset': 'failed'} if patch_retry_failed | bool else {}) }}"
