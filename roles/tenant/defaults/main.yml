# The tenant's own variables have their defaults in the module, which must tell "not set" from "set to the default".
# meta/argument_specs.yml lists them all.
tenant_kubeconfig_dir: kubeconfigs

# Of the site's Run:ai variables, only these may reach a tenant: never the central password or key.
tenant_runai_site:
  registry_server: "{{ runai_registry_server | default(none) }}"
  registry_username: "{{ runai_registry_username | default(none) }}"
  registry_token: "{{ runai_registry_token | default(lookup('ansible.builtin.env', 'RUNAI_REGISTRY_TOKEN')) }}"
  version: "{{ runai_version | default(none) }}"
  chart_repositories: "{{ runai_chart_repositories | default(none) }}"
  ingress_namespace: "{{ runai_ingress_namespace | default(none) }}"
