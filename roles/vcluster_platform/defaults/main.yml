# meta/argument_specs.yml describes these.
vcluster_platform_state: present
vcluster_platform_adopt: false
vcluster_platform_version: "4.12.0"
vcluster_platform_chart: {}
vcluster_platform_image_registry: ""
vcluster_platform_image_pull_secrets: []
vcluster_platform_tolerations: []
vcluster_platform_values: {}
vcluster_platform_timeout: 900
vcluster_platform_admin_username: admin
vcluster_platform_vendor_address: false
vcluster_platform_expose: ingress
vcluster_platform_ingress_class: nginx
vcluster_platform_tls_secret: loft-tls
vcluster_platform_node_selector: {}
vcluster_platform_project: tenants
