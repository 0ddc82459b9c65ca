# The tenant's own variables have their defaults in the module, which must tell "not set" from "set to the default".
# meta/argument_specs.yml lists them all.
tenant_kubeconfig_dir: kubeconfigs
