- name: Judge the fabric by its ports
  hosts: fabric_managers
  gather_facts: false
  tasks:
    - name: Read the tables of a node in the pool, and of a host that is not ours
      ansible.builtin.command:
        argv: ["{{ lab_fabric_dir }}/bin/smpquery", -G, pkeys, "{{ item.guid }}"]
      loop:
        - {guid: "0x0002c90300000701", table: "0: 0x8fff 0x7fff 0x0000"}
        - {guid: "0x0002c90300000b01", table: "0: 0x7fff 0x0000"}
      register: reply
      changed_when: false
      failed_when: item.table not in reply.stdout

    - name: Audit the fabric
      ansible.builtin.include_role:
        name: gpufleet.tenancy.ib_fabric
        tasks_from: audit

    - name: Require every control that can be checked
      ansible.builtin.assert:
        that:
          - ib_fabric_audit.score.percent == 100
          - ib_fabric_audit.score.not_checked == 2
        fail_msg: "{{ ib_fabric_audit.findings | to_nice_yaml }}"
