- name: Install the site
  ansible.builtin.import_playbook: ../../playbooks/steps/standalone.yml
  vars:
    site_kubeconfig: "{{ lookup('ansible.builtin.env', 'LAB_DIR') }}/machines/host.yaml"
