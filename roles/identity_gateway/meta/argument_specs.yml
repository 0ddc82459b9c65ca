argument_specs:
  main:
    short_description: Install the identity gateway
    description: Gives apps in any cluster one login, with oauth2-proxy, nginx and Valkey.
    options:
      identity_gateway_kubeconfig:
        description: >-
          The kubeconfig of the central part's cluster, as a path or its content. By default the environment's.
        type: raw
      identity_gateway_context:
        description: The kubeconfig's context.
        type: str
      identity_gateway_state:
        description: Whether the gateway should be installed. V(absent) also removes the listed regions.
        type: str
        choices: [present, absent]
        default: present
      identity_gateway_confirm_delete:
        description:
          - Must be V(identity-gateway) to remove the gateway, or V(identity-gateway-NAME) to remove one region.
          - Removing the gateway deletes its keys and logins. The namespaces stay.
        type: str
      identity_gateway_domain:
        description: >-
          Required. The login's cookie goes to every host under it, so only the gateway may serve those hosts.
        type: str
        default: ""
      identity_gateway_host:
        description: The login's host. By default C(login) under the domain.
        type: str
        default: ""
      identity_gateway_oidc:
        description:
          - Required. The provider, as in C(tenant_oidc). The gateway uses the keys C(issuer_url), C(ca_cert),
            C(groups_claim) and C(scopes).
          - Many providers give a refresh token only with the scope C(offline_access). A user whose address is marked
            unverified cannot log in.
        type: raw
        default: {}
      identity_gateway_client_id:
        description: The gateway's confidential client at the provider.
        type: str
        default: identity-gateway
      identity_gateway_client_secret:
        description: Required. That client's secret.
        type: raw
      identity_gateway_logout_url:
        description:
          - An address of the provider that a logout calls. C({id_token}) in it stands for the ID token.
          - Without it a logout does not reach the provider, so the next visit may log in without a prompt.
        type: str
        default: ""
      identity_gateway_idle_seconds:
        description:
          - A login that is not used for this long ends. It is the lifetime of the cookie and of the stored login.
          - It does not limit a login's total time. Limit that at the provider.
        type: raw
        default: 28800
      identity_gateway_refresh_seconds:
        description: >-
          How often a login in use is refreshed at the provider. Keep it below the lifetime of the provider's tokens.
        type: raw
        default: 240
      identity_gateway_regions:
        description:
          - The regional gateways. Each has a C(name) of at most 24 characters, and C(routes). It may have at most 200
            routes, or 900,000 bytes of nginx configuration.
          - A region's C(kubeconfig), C(context), C(expose), C(node_selector), C(tls_cert) and C(tls_key) are the
            central part's by default. It may also have a C(port) (443), C(service_annotations) and
            C(network_policy_enforced).
          - C(central_address) is the C(HOST:PORT) of the mutual TLS. By default it is the central Service, or from
            another cluster the login's host.
          - C(cluster_domain) is V(cluster.local) by default, and C(resolver) the Service C(kube-system/kube-dns). nginx
            does not start unless the resolver's name exists.
          - To remove a region, set its C(state) to V(absent) and give O(identity_gateway_confirm_delete). One that is
            only dropped from the list stays installed but admits nobody. So does the old copy of one that moves to
            another cluster.
          - A route has a C(host) under the domain, and the C(groups) of which a visitor needs one. Its C(namespace),
            C(service) and C(port) (80) name a Service that has a selector and speaks plain HTTP. If that is missing,
            the route answers 503 until a later run finds it.
          - A route's C(path) is V(/) by default. The longest match of whole segments wins, and the app gets the path
            unchanged.
          - Of a visitor's headers, an app gets only those for content, caching, ranges, CSRF tokens and WebSockets, and
            C(Origin), C(Referer), C(User-Agent) and C(Sec-Fetch-*). A route's C(headers) adds others, such as
            C(Authorization). An app may set up to 16 cookies in one answer, and can neither read nor set the login's.
          - An app also gets C(X-Auth-Request-User) (the claim C(sub)), C(X-Auth-Request-Email),
            C(X-Auth-Request-Groups), C(X-Auth-Request-Preferred-Username), C(X-Forwarded-For), C(X-Forwarded-Host) and
            C(X-Forwarded-Proto).
        type: raw
        default: []
      identity_gateway_tls_cert:
        description: The certificate for browsers with its chain, as PEM text or a path. By default a self-signed one.
        type: str
        default: ""
      identity_gateway_tls_key:
        description: Its key, as PEM text or a path.
        type: raw
      identity_gateway_expose:
        description: The type of the Services, which is V(load_balancer), V(node_port) or V(cluster_ip).
        type: str
        default: load_balancer
      identity_gateway_port:
        description: The login's port. With V(node_port), one from 30000 to 32767 is also the node port.
        type: raw
        default: 443
      identity_gateway_userinfo_port:
        description: The port at which regions reach the central part, over mutual TLS.
        type: raw
        default: 9443
      identity_gateway_service_annotations:
        description: Annotations for the central Service, such as those that choose a load balancer's address.
        type: raw
        default: {}
      identity_gateway_store_url:
        description:
          - Your own Valkey or Redis, like V(rediss://USER@HOST:6379/0). By default a Valkey is installed.
          - The bundled store has a volume of 1 GiB, and prefers nodes without GPUs, since a local volume ties it to its
            node.
          - Your store's user needs the rights C(~__Http-gpufleet-login-* ~oauth2-proxy-* +@connection +get +set +del
            +eval +evalsha +pttl +pexpire +getrange +msetnx +mset +mget).
        type: str
        default: ""
      identity_gateway_store_password:
        description: The password for your own store.
        type: raw
      identity_gateway_store_ca_cert:
        description: The CA of your own store, as PEM text or a path.
        type: str
        default: ""
      identity_gateway_storage_class:
        description: The class of the bundled store's volume. By default the cluster's.
        type: str
        default: ""
      identity_gateway_certificate_serial:
        description:
          - Raise it to replace the CA of the mutual TLS, its certificates, and self-signed ones for browsers.
          - Visitors stay logged in, and the next run finishes a rotation that was stopped. A lower serial changes
            nothing, so any serial may be given once with C(-e).
        type: raw
        default: 1
      identity_gateway_cookie_secret_serial:
        description: Raise it to replace the cookie secret, which ends every login.
        type: raw
        default: 1
      identity_gateway_store_serial:
        description:
          - Raise it to replace the bundled store's password and certificate.
          - Visitors stay logged in, but get 503 until the store and the central pods have restarted.
        type: raw
        default: 1
      identity_gateway_replicas:
        description: The number of pods of the central part, and of each region.
        type: raw
        default: 2
      identity_gateway_version:
        description: oauth2-proxy's exact version, 7.15.3 or later.
        type: str
        default: 7.15.3
      identity_gateway_nginx_image:
        description: An image of nginx 1.27.3 or later.
        type: str
        default: docker.io/nginxinc/nginx-unprivileged:1.30.6-alpine
      identity_gateway_store_image:
        description: An image of Valkey.
        type: str
        default: docker.io/valkey/valkey:9.1.2-alpine
      identity_gateway_probe_image:
        description: An image of BusyBox, for the short-lived pods that probe network policy.
        type: str
        default: docker.io/library/busybox:1.37.0
      identity_gateway_network_policy_enforced:
        description: >-
          Your own word on whether the clusters enforce network policy. Without it, a cluster is probed before it gets
          a part.
        type: raw
      identity_gateway_image_registry:
        description: A mirror that takes the place of the registry in each image's name.
        type: str
        default: ""
      identity_gateway_image_pull_secrets:
        description: Secrets in each part's namespace for pulling the images.
        type: raw
        default: []
      identity_gateway_node_selector:
        description: Labels of the nodes for the gateway's pods. Choose nodes on which no tenant's pods run.
        type: raw
        default: {}
      identity_gateway_tolerations:
        description: Tolerations for those pods, which always tolerate C(gpufleet.io/control-planes).
        type: raw
        default: []
      identity_gateway_timeout:
        description: Seconds to wait for each task of a Stack.
        type: raw
        default: 600
