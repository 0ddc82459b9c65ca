#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: ufm_security_profile
short_description: Apply a security profile to an InfiniBand fabric's manager
version_added: 1.0.0
description:
  - Runs on the manager's host, with Python 3.9 or later and no other library.
  - UFM has no public API for its profiles, so this sets the options that NVIDIA documents for hardening, in C(gv.cfg)
    and C(opensm.conf). Each file is replaced in one step and keeps its comments, owner and mode.
  - It restarts nothing. With OpenSM it sets the default partition at once, and reads it back from the ports.
  - Keys are never shown, and never change unless O(rotate_keys) or O(clear_keys) says so.
notes:
  - Among the settings are C(default_membership), C(part_enforce) and C(no_partition_enforcement), and for
    O(static_topology) C(topoconfig_enabled). M(gpufleet.tenancy.ufm_security_profile_info) lists the controls.
  - Settings files may have CRLF line ends, tabs, and repeated or commented keys. UTF-16, CR alone and files over 16 MiB
    are refused.
  - Folder C(.gpufleet), beside the manager's files and readable only by its owner, holds the keys, the backups, and any
    files that the manager failed to start with.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.fabric
  - gpufleet.tenancy.fabric.check
  - gpufleet.tenancy.connection.diff
options:
  profile:
    description:
      - V(general) is for one tenant.
      - V(bare_metal_cloud) limits the default partition, and has switches enforce partitions.
      - V(secured_bare_metal_cloud) adds MAD keys, the SA trust model, allowed subnet managers and the MAD limiter.
      - Required with O(state=present).
    type: str
    choices: [general, bare_metal_cloud, secured_bare_metal_cloud]
  state:
    description:
      - V(restored) puts back the files that the manager last ran with, in place of applying O(profile).
      - That is possible until a later run has seen the manager restarted.
    type: str
    choices: [present, restored]
    default: present
  confirm_downgrade:
    description: The name of O(profile), needed when it is weaker than the one that the fabric has.
    type: str
  management_keys:
    description: Keys from Vault, each as quoted hexadecimal. One that is neither given nor set is generated, once.
    type: dict
    suboptions:
      m_key:
        description: The M_Key, or with UFM its seed.
        type: raw
      sm_key:
        description: The SM_Key. Standby managers need the same one.
        type: raw
      sa_key:
        description: The SA_Key.
        type: raw
      key_mgr_seed:
        description: The seed of the VS, CC and N2N keys. UFM only.
        type: raw
  rotate_keys:
    description: Keys to replace, with the one in O(management_keys) or else, on every run, with a new one.
    type: list
    elements: str
    choices: [m_key, sm_key, sa_key, key_mgr_seed]
    default: []
  clear_keys:
    description: With a profile that has no keys, whether to go back to the stock keys and unlock the ports.
    type: bool
    default: false
  allowed_sm_guids:
    description: The port GUID of every UFM, standby too. The secured profile needs it, unless the files have it.
    type: raw
  static_topology:
    description: Whether only the links in C(opensm/topoconfig.conf) join the fabric. By default it is left as it is.
    type: bool
"""

EXAMPLES = r"""
- name: Harden UFM
  gpufleet.tenancy.ufm_security_profile:
    profile: secured_bare_metal_cloud
    allowed_sm_guids: ["0x0002c90300a1b2c3", "0x0002c90300a1b2d3"]
    management_keys:
      sm_key: "{{ vault_sm_key }}"
  become: true
  register: profile
"""

RETURN = r"""
restart_required:
  description: Whether the manager must restart. It stays true until the subnet manager's process has been replaced.
  returned: success
  type: bool
findings:
  description: What the files now show, as in RV(gpufleet.tenancy.ufm_security_profile_info#module:findings).
  returned: when O(state=present)
  type: list
  elements: dict
unsupported:
  description: The profile's controls that this back end does not have.
  returned: when O(state=present)
  type: list
  elements: str
"""

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._systems.infiniband.audit import audit_files
from ..module_utils._systems.infiniband.base.files import config_dir, locked_folder
from ..module_utils._systems.infiniband.configuration import Configuration
from ..module_utils._systems.infiniband.controls import KEYS, OPTIONAL, PROFILES, unsupported
from ..module_utils._systems.infiniband.findings import Findings
from ..module_utils._systems.infiniband.manager import HOST_OPTIONS
from ..module_utils._systems.infiniband.profile import apply_profile, restore_backup

OPTIONS = {
    **HOST_OPTIONS,
    "profile": {"type": "str", "choices": list(PROFILES)},
    "state": {"type": "str", "choices": ["present", "restored"], "default": "present"},
    "confirm_downgrade": {"type": "str"},
    "management_keys": {
        "type": "dict",
        "no_log": False,
        "options": {name: {"type": "raw", "no_log": True} for name in KEYS},
    },
    "rotate_keys": {"type": "list", "elements": "str", "choices": list(KEYS), "default": [], "no_log": False},
    "clear_keys": {"type": "bool", "default": False},
    "allowed_sm_guids": {"type": "raw"},
    "static_topology": {"type": "bool"},
}
RULES = {"required_if": [("state", "present", ["profile"])]}


def manage(params: Object, run: Run) -> Object:
    with locked_folder(config_dir(params), run, params["timeout"]):
        config = Configuration(params)
        if params["state"] == "restored":
            return {"restart_required": restore_backup(config, run) or config.restart_required}
        edited = apply_profile(config, run, params)
    findings = Findings(params["backend"], params["profile"])
    audit_files(findings, config)
    level = OPTIONAL if params["static_topology"] else PROFILES.index(params["profile"])
    if lacking := unsupported(params["backend"], level):
        run.warn(f"OpenSM does not have these controls, so they were not set: {', '.join(lacking)}.")
    return {
        "restart_required": edited or config.restart_required,
        "findings": findings.report()["findings"],
        "unsupported": lacking,
    }


OPERATION = Operation(OPTIONS, manage, subject="Security profile", rules=RULES, libraries=())

if __name__ == "__main__":
    OPERATION.main()
