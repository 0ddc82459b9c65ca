- name: Ask whether machines can run here
  ansible.builtin.command:
    argv: ["{{ ansible_playbook_python }}", -m, lab.machines, check]
    chdir: "{{ playbook_dir }}/../.."
  register: machines_check
  changed_when: false
  failed_when: machines_check.rc != 0 and lookup('ansible.builtin.env', 'CI') == 'true'

- name: Say why the scenario is skipped
  ansible.builtin.debug:
    msg: "Skipped: {{ machines_check.stderr }}"
  when: machines_check.rc != 0

- name: Skip the scenario
  ansible.builtin.meta: end_play
  when: machines_check.rc != 0

- name: Boot the machines
  ansible.builtin.command:
    argv: "{{ [ansible_playbook_python, '-m', 'lab.machines', 'up'] + machines }}"
    chdir: "{{ playbook_dir }}/../.."
  changed_when: true
