- name: Survey the control-plane machine
  gpufleet.tenancy.machine_info:
  become: true
  register: __vcluster_standalone_surveyed

- name: Share the survey with the other control-plane machines
  ansible.builtin.set_fact:
    __vcluster_standalone_machine:
      address: "{{ vcluster_standalone_address or ansible_host | default(inventory_hostname) }}"
      advertise: "{{ vcluster_standalone_address | default('', true) | length > 0 }}"
      survey: "{{ __vcluster_standalone_surveyed.survey }}"

- name: Check the settings and the machines
  gpufleet.tenancy.standalone_plan_info:
    name: "{{ vcluster_standalone_name }}"
    machine: "{{ inventory_hostname }}"
    machines: >-
      {{ dict(vcluster_standalone_control_planes
      | zip(vcluster_standalone_control_planes | map('extract', hostvars, '__vcluster_standalone_machine'))) }}
    kubeconfig_path: "{{ __vcluster_standalone_kubeconfig }}"
    state: "{{ vcluster_standalone_state }}"
    confirm_delete: "{{ vcluster_standalone_confirm_delete }}"
    version: "{{ vcluster_standalone_version }}"
    kubernetes_version: "{{ vcluster_standalone_kubernetes_version }}"
    upgrade: "{{ vcluster_standalone_upgrade }}"
    gangs: "{{ vcluster_standalone_gangs }}"
    release_url: "{{ vcluster_standalone_release_url }}"
    installer: "{{ vcluster_standalone_installer }}"
    binary: "{{ vcluster_standalone_binary }}"
    bundle: "{{ vcluster_standalone_bundle }}"
    image_registry: "{{ vcluster_standalone_image_registry }}"
    endpoint: "{{ vcluster_standalone_endpoint }}"
    abandon_endpoints: "{{ vcluster_standalone_abandon_endpoints }}"
    pod_cidr: "{{ vcluster_standalone_pod_cidr }}"
    service_cidr: "{{ vcluster_standalone_service_cidr }}"
    config: "{{ vcluster_standalone_config }}"
    platform: "{{ vcluster_standalone_platform }}"
    cni_values: "{{ vcluster_standalone_cni_values }}"
    labels: "{{ __vcluster_standalone_marks.labels }}"
    taints: "{{ __vcluster_standalone_marks.taints }}"
    min_disk_gib: "{{ vcluster_standalone_min_disk_gib }}"
  delegate_to: localhost
  become: false
  # The result holds the whole vcluster.yaml, so a refusal is shown by the next task.
  no_log: true
  failed_when: false
  register: __vcluster_standalone_plan

- name: Report a refusal
  ansible.builtin.fail:
    msg: "{{ __vcluster_standalone_plan.msg }}"
  when: __vcluster_standalone_plan.msg is defined
