#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: ufm_security_profile_info
short_description: Verify an InfiniBand fabric's security controls
version_added: 1.0.0
description:
  - Reports each control as passed, failed or not checked. Applying the profile again is the remedy.
  - UFM has no public API for its Continuous Security Verification. These checks and the score are ours.
  - With O(ufm_url) it asks UFM's REST API, from anywhere. Without it, or with O(config_dir) too, it reads the files on
    the manager's host. With OpenSM it reads the files and the ports.
notes:
  - V(bare_metal_cloud) requires C(default_partition) (limited membership), C(switch_enforcement), C(one_partition) and
    C(partition_members) (no port in two partitions, or in another owner's), and with OpenSM C(port_tables).
  - V(secured_bare_metal_cloud) adds C(m_key), C(sm_key) and C(sa_key) (not the stock keys), and C(m_key_protection)
    (level 2, with a lease of 60 seconds). With UFM it also adds C(m_key_per_port), C(vs_key), C(cc_key), C(n2n_key),
    C(key_mgr_seed), C(sa_trust), C(allowed_sm_guids) and C(mad_limiter), which needs UFM 6.21.
  - C(other_keys) stands for the PM, AM, job and service keys, which are undocumented and so never set or checked.
    C(static_topology) is optional. C(shared_partitions) reports owners that reach each other in a shared partition, and
    C(restarted) a change that awaits a restart.
  - REST alone shows the partitions, C(m_key), C(sm_key), C(sa_key), C(m_key_per_port), and a failure of
    C(switch_enforcement). The other controls need the files.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.fabric
  - gpufleet.tenancy.fabric.rest
  - gpufleet.tenancy.fabric.check
options:
  profile:
    description: The profile whose controls are required.
    type: str
    choices: [general, bare_metal_cloud, secured_bare_metal_cloud]
    default: secured_bare_metal_cloud
  partitions:
    description: The GUIDs that each PKey should have, as M(gpufleet.tenancy.ib_membership_info) returns them.
    type: dict
  shared_pkeys:
    description: Partitions that a port may be in besides its own.
    type: raw
  combine_with:
    description: The RV(findings) of a call on another machine. Where the two disagree, a failure stands.
    type: list
    elements: dict
    default: []
"""

EXAMPLES = r"""
- name: Verify what REST shows
  gpufleet.tenancy.ufm_security_profile_info:
    ufm_url: https://ufm.example.com
    ufm_token: "{{ vault_ufm_token }}"
  register: verdict
  failed_when: verdict.failures | length > 0
"""

RETURN = r"""
findings:
  description: One for each control.
  returned: success
  type: list
  elements: dict
  contains:
    control:
      description: Its name.
      type: str
    title:
      description: What holds if it passes.
      type: str
    status:
      description: V(pass), V(fail) or V(not_checked).
      type: str
    severity:
      description: V(critical), V(high), V(medium) or V(low).
      type: str
    required:
      description: Whether O(profile) has it.
      type: bool
    supported:
      description: Whether the back end has it.
      type: bool
    evidence:
      description: What was seen. It never holds a key.
      type: str
    fix:
      description: What to do, unless it passes.
      type: str
failures:
  description: One line for each required control that fails.
  returned: success
  type: list
  elements: str
score:
  description:
    - C(percent) is the share of the required and checked controls that pass, weighted 8, 4, 2 and 1 by severity.
    - C(pass), C(fail) and C(not_checked) count the required controls, and C(by) says that the score is ours.
  returned: success
  type: dict
misplaced_ports:
  description: The C(guid) of each port that is not where O(partitions) says, its C(expected) PKey and those C(found).
  returned: with O(partitions), when the manager's partitions were read
  type: list
  elements: dict
unowned_partitions:
  description: The PKeys that are in neither O(partitions) nor O(shared_pkeys).
  returned: with O(partitions), when the manager's partitions were read
  type: list
  elements: str
restart_required:
  description: Whether a change of the files awaits a restart.
  returned: when the files were read
  type: bool
cloud_profile:
  description: The value of this undocumented option in C(gv.cfg), or null. It is never written.
  returned: when UFM's files were read
  type: str
"""

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._systems.infiniband.audit import audit_fabric
from ..module_utils._systems.infiniband.controls import PROFILES
from ..module_utils._systems.infiniband.manager import MANAGER_OPTIONS

OPTIONS: Object = {
    **MANAGER_OPTIONS,
    "profile": {"type": "str", "choices": list(PROFILES), "default": PROFILES[-1]},
    "partitions": {"type": "dict"},
    "shared_pkeys": {"type": "raw", "no_log": False},
    "combine_with": {"type": "list", "elements": "dict", "default": []},
}
OPERATION = Operation(OPTIONS, audit_fabric, subject="InfiniBand fabric", libraries=())

if __name__ == "__main__":
    OPERATION.main()
