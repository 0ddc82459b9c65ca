identity_gateway_domain: apps.example.com
# The lab's pods run no programs, so no provider is needed. The role only warns that the chart server is not one.
identity_gateway_oidc:
  issuer_url: "{{ lookup('ansible.builtin.env', 'LAB_CHARTS_URL', default=undef('Run: . .lab/env')) }}"
  ca_cert: "{{ lookup('ansible.builtin.env', 'LAB_CA_FILE') }}"
identity_gateway_client_secret: not-a-real-secret
identity_gateway_expose: node_port
identity_gateway_regions:
  - name: home
    routes:
      - {host: notebooks.apps.example.com, namespace: notebooks, service: jupyter, groups: [nlp]}
