# All that points at the lab's fabric, which `python -m lab.fabric up` starts.
lab_fabric_dir: "{{ lookup('ansible.builtin.env', 'LAB_DIR', default=undef('Run: . .lab/env')) }}/fabric"
lab_fabric: "{{ lookup('ansible.builtin.file', lab_fabric_dir ~ '/fabric.json') | from_json }}"

ib_fabric_backend: "{{ lab_fabric.backend }}"
ib_fabric_ufm_url: "{{ lab_fabric.url | default('') }}"
ib_fabric_ufm_token: "{{ lab_fabric.token | default('') }}"
ib_fabric_ufm_ca_cert: "{{ lab_fabric_dir }}/ca.crt"
ib_fabric_config_dir: "{{ lab_fabric_dir }}/conf"
ib_fabric_pid_file: "{{ lab_fabric_dir }}/opensm.pid"
ib_fabric_diags_dir: "{{ lab_fabric_dir }}/bin"
ib_fabric_become: false
ib_fabric_restart: true
ib_fabric_restart_commands: [["{{ lab_fabric_dir }}/bin/restart"]]
ib_fabric_allowed_sm_guids: ["0x0002c90300000001"]
ib_fabric_node_guids:
  gpu-01: ["0x0002c90300000101", "0x0002c90300000111"]
  gpu-02: ["0x0002c90300000201", "0x0002c90300000211"]
  gpu-03: ["0x0002c90300000301", "0x0002c90300000311"]
  gpu-04: ["0x0002c90300000401", "0x0002c90300000411"]
  gpu-05: ["0x0002c90300000501", "0x0002c90300000511"]
  gpu-06: ["0x0002c90300000601", "0x0002c90300000611"]
  gpu-07: ["0x0002c90300000701", "0x0002c90300000711"]
  gpu-08: ["0x0002c90300000801", "0x0002c90300000811"]
