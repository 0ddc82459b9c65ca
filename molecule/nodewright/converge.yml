- name: Install NodeWright
  ansible.builtin.import_playbook: ../../playbooks/steps/nodewright.yml

- name: Roll out a fix
  ansible.builtin.import_playbook: ../../playbooks/patch_nodes.yml
  vars:
    node_packages: "{{ (lookup('ansible.builtin.file', '../examples/node_packages/cve-fix.yml') | from_yaml).node_packages }}"
