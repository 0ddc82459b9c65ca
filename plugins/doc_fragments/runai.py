# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  runai_url:
    description: The control plane's HTTPS address, as in V(https://runai.example.com).
    type: str
  runai_address:
    description:
      - A C(HOST) or C(HOST:PORT) to connect to instead, with no proxy, for a name that is not in DNS yet.
      - The certificate is still checked against O(runai_url).
    type: str
  runai_username:
    description: The user to log in as. Give this or O(runai_client_id).
    type: str
  runai_password:
    description: The password of O(runai_username).
    type: str
  runai_client_id:
    description: The service account or access key to log in as.
    type: str
  runai_client_secret:
    description: The secret of O(runai_client_id).
    type: str
  runai_ca_cert:
    description: The authority that signed the control plane's certificate, as PEM text or the path of a file.
    type: str
  runai_validate_certs:
    description: Whether to verify the control plane's certificate. It is verified unless this is V(false).
    type: bool
  timeout:
    description:
      - Seconds for which a request is repeated after a 429, a 5xx, an error page or no reply.
      - Also the longest wait for a change to show.
    type: int
    default: 120
attributes:
  check_mode:
    description: Reports what would change, and writes nothing.
    support: full
  action_group:
    description: Takes C(module_defaults) from C(group/gpufleet.tenancy.runai).
    support: full
    membership: [gpufleet.tenancy.runai]
requirements:
  - pyyaml
  - requests
notes:
  - Each C(runai_) option falls back to the variable of its name in capitals, such as E(RUNAI_URL). A task whose
    O(runai_url) differs from E(RUNAI_URL) takes nothing from those variables.
  - Each task logs in afresh, and again if its token expires. No token is stored or returned.
"""

    CLUSTER = r"""
options:
  cluster:
    description: The name or the UUID of a cluster that is registered with the control plane.
    type: str
    required: true
"""

    QUOTA = r"""
options:
  description:
    description: One line about it. An empty string removes it.
    type: str
  node_pool:
    description: The node pool that O(gpus), O(gpu_limit) and O(gpu_weight) are about. Other pools keep their quotas.
    type: str
    default: default
  gpus:
    description: The guarantee, such as V(4) or V(0.5). It is 0 at first.
    type: raw
  gpu_limit:
    description: The cap, or V(unlimited).
    type: raw
  gpu_weight:
    description:
      - The share of idle GPUs, relative to siblings.
      - Unless the node pool has adjustable weights, the weight follows O(gpus) and any other is refused.
    type: raw
  default_node_pools:
    description: The node pools, in order, for workloads that name none.
    type: list
    elements: str
"""
