- name: Leave the lab as it was
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Remove the gateway
      ansible.builtin.include_role:
        name: gpufleet.tenancy.identity_gateway
      vars:
        identity_gateway_state: absent
        identity_gateway_confirm_delete: identity-gateway

    - name: Delete the namespaces
      ansible.builtin.command: kubectl delete --ignore-not-found namespace notebooks identity-gateway identity-gateway-home
      changed_when: true
