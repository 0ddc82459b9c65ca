- name: Reset the control-plane machine
  gpufleet.tenancy.standalone_host:
    state: absent
    timeout: "{{ vcluster_standalone_timeout }}"
  become: true

- name: Remove the kubeconfig
  gpufleet.tenancy.standalone_kubeconfig:
    name: "{{ vcluster_standalone_name }}"
    path: "{{ __vcluster_standalone_kubeconfig }}"
    state: absent
  delegate_to: localhost
  become: false
  when: inventory_hostname == vcluster_standalone_control_planes[0]
