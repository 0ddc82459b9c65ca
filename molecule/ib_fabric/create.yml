- name: Start a fabric with stock settings
  hosts: fabric_managers
  gather_facts: false
  tasks:
    - name: Make its folder
      ansible.builtin.file:
        path: "{{ scenario_dir }}"
        state: directory
        mode: "0700"

    - name: Start it
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, lab.fabric, up, --stock, --dir, "{{ scenario_dir }}"]
        chdir: "{{ scenario_checkout }}"
      changed_when: true

    - name: Note what the cluster has stored
      ansible.builtin.shell:
        cmd: kubectl get configmap fabric -n gpufleet-system --ignore-not-found -o name > stored
        chdir: "{{ scenario_dir }}"
        creates: stored
