fabric_managers:
  hosts:
    lab-fabric-manager:
      ansible_connection: local
      ansible_python_interpreter: "{{ ansible_playbook_python }}"

tenants:
  hosts:
    acme: {tenant_isolation: dedicated, tenant_department: customers, tenant_nodes: [gpu-06], tenant_gpus: 8}
