# group_vars is the lab's. The token makes the central control plane version 2; the clinic, without one, gets 3.
all:
  vars:
    runai_enabled: true
    runai_domain: runai.example.test
    runai_registry_token: lab-registry-token
    runai_password: Central-password-1
tenants:
  vars:
    tenant_licence:
      host: "{{ lookup('ansible.builtin.env', 'LAB_PLATFORM_HOST') }}"
      access_key: "{{ lookup('ansible.builtin.env', 'LAB_PLATFORM_KEY') }}"
      ca_cert: "{{ lookup('ansible.builtin.env', 'LAB_CA_FILE') }}"
    tenant_isolation: private
    tenant_runai_settings: {registry_token: "token-of-{{ inventory_hostname }}"}
  hosts:
    acme:
      tenant_runai: central
      tenant_isolation: dedicated
      tenant_nodes: [gpu-08]
      tenant_runai_teams:
        - {name: training, gpus: 6, members: [{group: acme-researchers, role: L2 researcher}]}
        - {name: serving, gpus: 2}
    bank:
      tenant_runai: central
      tenant_auto_nodes: [{provider: metal3, static: [{name: bank, quantity: 1}]}]
    clinic:
      tenant_runai: dedicated
      tenant_auto_nodes: [{provider: metal3, static: [{name: clinic, quantity: 1}]}]
      tenant_runai_settings: {domain: clinic.example.test, address: "{{ runai_address }}", tls: cert_manager}
      tenant_runai_teams: [{name: imaging, gpus: 8}]
