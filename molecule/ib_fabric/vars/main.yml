scenario_dir: "{{ lookup('ansible.builtin.env', 'LAB_DIR', default=undef('Run: . .lab/env')) }}/molecule-ib-fabric"
scenario_checkout: "{{ lookup('ansible.builtin.env', 'MOLECULE_PROJECT_DIRECTORY') }}"
lab_fabric_dir: "{{ scenario_dir }}/fabric"
ib_fabric_profile: secured_bare_metal_cloud
