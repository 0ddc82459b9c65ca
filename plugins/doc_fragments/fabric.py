# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  backend:
    description: The fabric's manager, NVIDIA UFM or plain OpenSM. With V(opensm) the work is done on its host.
    type: str
    choices: [ufm, opensm]
    default: ufm
  config_dir:
    description: The manager's folder, by default C(/opt/ufm/files/conf) or C(/etc/opensm).
    type: path
  pid_file:
    description: A file with OpenSM's process ID. By default, every process called C(opensm) on the host is meant.
    type: path
  diags_dir:
    description: The folder with C(ibnetdiscover), C(sminfo) and C(smpquery), for OpenSM, if not in C(PATH).
    type: path
  timeout:
    description: Seconds to wait for the lock on the manager's folder, and for a change to show.
    type: int
    default: 120
"""

    REST = r"""
options:
  ufm_url:
    description: UFM's HTTPS address, as in V(https://ufm.example.com).
    type: str
  ufm_username:
    description: The user for a basic login. Give one of this, O(ufm_token) and O(ufm_client_cert).
    type: str
  ufm_password:
    description: The password of O(ufm_username).
    type: str
  ufm_token:
    description: An access token.
    type: str
  ufm_client_cert:
    description: A PEM file with a client certificate.
    type: path
  ufm_client_key:
    description: A PEM file with that certificate's key, if it is not in the same file.
    type: path
  ufm_ca_cert:
    description: A PEM file with the authority that signed UFM's certificate.
    type: path
  ufm_validate_certs:
    description: Whether to verify UFM's certificate.
    type: bool
    default: true
requirements:
  - requests, for UFM's REST API
  - infiniband-diags on the manager's host, for OpenSM
"""

    SITE = r"""
options:
  node_guids:
    description:
      - The port GUIDs of each node, by its name, on top of those that the cluster has stored.
      - An empty list forgets a node.
    type: raw
  pool_pkey:
    description: The partition of the host nodes that no tenant owns. It must lie outside O(pkey_range).
    type: raw
    default: "0xfff"
  pkey_range:
    description: The PKeys from which tenants get theirs.
    type: raw
    default: 0x1000-0x1fff
  shared_pkeys:
    description: Partitions that the site shares on purpose, such as storage. They are left alone.
    type: raw
"""

    CHECK = r"""
options: {}
attributes:
  check_mode:
    description: Reports what would change, and writes nothing.
    support: full
"""

    REMOTE_STEPS = r"""
options:
  fabric:
    description: The InfiniBand fabric, if there is one. A tenant with nodes of its own then gets a partition.
    type: dict
    suboptions:
      backend: {description: The value of C(ib_fabric_backend); blank for no fabric., type: str}
      pkey_range: {description: The value of C(ib_fabric_pkey_range)., type: raw}
  resume:
    description: The C(resume) that was returned by the previous call, given once its C(pending) steps have been taken.
    type: dict
"""
