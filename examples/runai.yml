# An inventory that adds two Run:ai tenants to the lab, one on the central control plane and one with its own:
#   ansible-playbook -i inventories/lab -i examples/runai.yml site.yml onboard-tenant.yml
all:
  vars:
    runai_enabled: true
    runai_domain: runai.example.test
tenants:
  children:
    runai_tenants:
      vars:
        # The lab's Platform. A site that installs its own needs no tenant_licence.
        tenant_licence:
          host: "{{ lookup('ansible.builtin.env', 'LAB_PLATFORM_HOST') }}"
          access_key: "{{ lookup('ansible.builtin.env', 'LAB_PLATFORM_KEY') }}"
          ca_cert: "{{ lookup('ansible.builtin.env', 'LAB_CA_FILE') }}"
      hosts:
        robotics:
          tenant_runai: central
          tenant_isolation: dedicated
          tenant_nodes: [gpu-08]
          tenant_runai_teams:
            - name: training
              gpus: 6
              members:
                - {group: robotics-researchers, role: AI practitioner}
                - {user: lead@example.com, role: Project administrator}
            - {name: serving, gpus: 2, gpu_limit: 4}
        clinic:
          tenant_runai: dedicated
          tenant_isolation: private
          tenant_auto_nodes: [{provider: metal3, static: [{name: clinic, quantity: 1}]}]
          # Without the address, which only the lab needs, Ansible connects to the domain.
          tenant_runai_settings:
            domain: clinic.example.test
            address: "{{ runai_address }}"
            tls: cert_manager
          tenant_runai_teams: [{name: imaging, gpus: 8}]
