# Private tenants need a licence. This site takes it from the Platform that licenses the cluster itself.
tenant_licence:
  host: platform.example.com
  access_key: "{{ vault_platform_access_key }}"
