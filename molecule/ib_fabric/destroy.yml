- name: Leave the lab as it was
  hosts: fabric_managers
  gather_facts: false
  tasks:
    - name: Forget the GUIDs, unless they were there before
      ansible.builtin.command: kubectl delete configmap fabric -n gpufleet-system --ignore-not-found
      changed_when: true
      when: lookup('ansible.builtin.file', scenario_dir ~ '/stored', errors='ignore') == ''

    - name: Stop the fabric
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, lab.fabric, down, --dir, "{{ scenario_dir }}"]
        chdir: "{{ scenario_checkout }}"
      changed_when: true

    - name: Remove its folder
      ansible.builtin.file:
        path: "{{ scenario_dir }}"
        state: absent
