# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  kubeconfig:
    description:
      - A kubeconfig, as a path or as its content. It means what it means to kubectl, impersonation and login plugins
        included.
      - Without it and without O(host), the files in E(KUBECONFIG) are merged, or else C(~/.kube/config) is read. If
        they choose no context, a pod uses its own service account.
      - Of several files, the first that sets C(current-context) or defines a name wins. Relative paths in
        E(KUBECONFIG) start at your shell's folder, and those in a file at that file's.
      - The file's impersonation also applies when O(api_key) replaces its login. A C(tokenFile) is read again as it
        rotates, and a plugin's login is renewed when it expires or is refused.
      - Its C(proxy-url) is used, or else E(HTTPS_PROXY) and E(NO_PROXY). An C(http://) server gets no login from the
        file, and O(api_key) or O(password) is refused for one on another machine.
      - A plugin with C(interactiveMode) V(Always) is refused, since a task has no terminal. So is one that takes over
        three minutes, a E(KUBECONFIG) of which no file exists, and a context whose user is not defined.
    type: raw
  context:
    description: The kubeconfig context to use.
    type: str
  host:
    description: The URL of the API server.
    type: str
  api_key:
    description: A bearer token.
    type: str
  username:
    description: The user for HTTP basic authentication.
    type: str
  password:
    description: The password for HTTP basic authentication.
    type: str
  validate_certs:
    description:
      - Whether to verify the API server's certificate. It is verified unless the kubeconfig says otherwise.
      - If only E(K8S_AUTH_VERIFY_SSL) or E(K8S_AUTH_VALIDATE_CERTS) turns this off, a token or password is refused.
    type: bool
    aliases: [verify_ssl]
  ca_cert:
    description: The file with the CA certificates that the API server's certificate is verified against.
    type: path
    aliases: [ssl_ca_cert]
  client_cert:
    description: The file with a client certificate.
    type: path
    aliases: [cert_file]
  client_key:
    description: The file with the key of O(client_cert).
    type: path
    aliases: [key_file]
  proxy:
    description: The URL of an HTTP, HTTPS or SOCKS5 proxy, with its login if it needs one.
    type: str
  no_proxy:
    description: Hosts, domains and networks that are reached without O(proxy), separated by commas.
    type: str
  proxy_headers:
    description: Headers for O(proxy).
    type: dict
    suboptions:
      proxy_basic_auth:
        description: C(user:password) for the Proxy-Authorization header.
        type: str
      basic_auth:
        description: C(user:password) for the Authorization header.
        type: str
      user_agent:
        description: The User-Agent header.
        type: str
  persist_config:
    description:
      - Whether to save the renewed tokens of the auth-provider C(oidc) in the kubeconfig file.
      - Unless this is V(false) they are saved, as kubectl does, since a refresh token may work only once.
    type: bool
  impersonate_user:
    description: The user to act as.
    type: str
  impersonate_groups:
    description: The groups of O(impersonate_user).
    type: list
    elements: str
attributes:
  check_mode:
    description: Reports what would change, and writes nothing.
    support: full
  action_group:
    description: Takes C(module_defaults) from C(group/gpufleet.tenancy.kube).
    support: full
    membership: [gpufleet.tenancy.kube]
requirements:
  - kubernetes >= 31
  - pysocks, for a SOCKS5 proxy
  - pyyaml
  - tenacity
notes:
  - Each connection option falls back to the variable C(K8S_AUTH_) plus its name or alias in capitals.
  - An explicit option always wins. A task that names another cluster with O(kubeconfig), O(context) or O(host) takes
    no address or credential from those variables.
"""

    DIFF = r"""
options: {}
attributes:
  diff_mode:
    description: Shows each change, without secrets.
    support: full
"""

    HELM = r"""
options:
  helm_binary:
    description: The Helm program, version 3.14 or later. It is started only when there is something to change.
    type: path
    default: helm
"""
