#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: tenant
short_description: Onboard or offboard one tenant
version_added: 1.0.0
description:
  - The engine of the role R(gpufleet.tenancy.tenant,ansible_collections.gpufleet.tenancy.tenant_role), which is the
    easier way to use it.
  - Onboarding claims the name, GPUs and nodes in the ledger, puts up the admission policy, queues and node fences, and
    only then starts the tenant's cluster and writes its kubeconfig.
  - Offboarding goes the other way, and checks that nothing remains.
  - Every step is first rehearsed without writing, so a refusal leaves the cluster as it was.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.connection
  - gpufleet.tenancy.connection.diff
  - gpufleet.tenancy.fabric.remote_steps
options:
  name:
    description: The tenant's name, which starts with a letter and has at most 52 characters.
    type: str
    required: true
  state:
    description: V(absent) needs C(tenant_confirm_delete) with the tenant's name in O(variables).
    type: str
    choices: [present, absent]
    default: present
  variables:
    description:
      - The role's C(tenant_*) variables, by their full names. An unknown one is refused.
      - Also those of the site's C(runai_*) variables that tenants inherit.
      - The key C(mistakes), which P(gpufleet.tenancy.tenant_variables#lookup) may add, holds reasons to refuse the
        tenant. Offboarding only warns of them.
    type: dict
  origin:
    description:
      - With V(inventory) the variables are the whole truth about the tenant.
      - With V(survey) an existing tenant keeps its stored spec, except for what O(answered) names.
    type: str
    choices: [inventory, survey]
    default: inventory
  answered:
    description: The variables that came from a survey. A blank one among them keeps its stored value.
    type: list
    elements: str
  search_path:
    description: The folders in which relative paths are looked up. The kubeconfig folder is relative to the first.
    type: list
    elements: path
  machines:
    description: The inventory hosts that may be a private tenant's nodes.
    type: list
    elements: str
"""

EXAMPLES = r"""
- name: Onboard a team on shared nodes
  gpufleet.tenancy.tenant:
    name: nlp
    variables:
      tenant_trusted: true
      tenant_gpus: 4

- name: Offboard it
  gpufleet.tenancy.tenant:
    name: nlp
    state: absent
    variables:
      tenant_confirm_delete: nlp
"""

RETURN = r"""
pending:
  description:
    - Steps on other machines that the role must take before the module can go on; empty when the work is done.
    - The keys are C(fabric_check), C(partition) and C(machines). Their content is for the role alone.
  returned: success
  type: dict
machines:
  description: The private machines to join or reset, while that step is pending.
  returned: success
  type: list
  elements: dict
resume:
  description: The value for O(resume).
  returned: success
  type: dict
summary:
  description: A few lines for people; none while the fabric's step is pending.
  returned: success
  type: list
  elements: str
tenant:
  description: The tenant, without secrets. Most fields are missing after offboarding, or while a step is pending.
  returned: success
  type: dict
  contains:
    name: {description: The name., type: str}
    state: {description: "V(present), V(paused) or V(absent).", type: str}
    isolation: {description: The isolation., type: str}
    department: {description: The department; blank without a queue on the host., type: str}
    gpus: {description: The GPUs guaranteed on the host., type: float}
    gpu_limit: {description: "The cap; a number, V(unlimited), or one for each node pool.", type: raw}
    node_pools:
      description: Each with C(name), C(gpus), C(gpu_limit) and C(queue); empty if it has only the default one.
      type: list
      elements: dict
    nodes: {description: Its own nodes., type: list, elements: str}
    unreplaced: {description: Its failed nodes by number that found no replacement., type: list, elements: str}
    held: {description: The nodes that it gave up and that are still held., type: list, elements: str}
    pkey: {description: Its InfiniBand partition; null without one., type: str}
    rdma: {description: Whether it has C(tenant_rdma)., type: bool}
    ingress: {description: "Its C(class), C(domains) and C(gateway); null without any.", type: dict}
    load_balancers: {description: How many load balancers it may have., type: int}
    stacks: {description: The C(phase) and the C(outputs) that are not sensitive; by stack., type: dict}
    node_packages: {description: The names of its node packages., type: list, elements: str}
    queue: {description: Its KAI queue in its first node pool; null with Run:ai., type: str}
    gangs: {description: Whether the host starts its gangs; false with a scheduler of its own., type: bool}
    runai: {description: V(dedicated) or V(central) for a tenant with Run:ai; otherwise null., type: str}
    login:
      description:
        - How its people log in, or null.
        - Has C(method), which is V(oidc) or V(token), C(kubeconfig_path), C(kubeconfig_secret) and C(expires).
      type: dict
    namespace: {description: Its host namespace., type: str}
    ready: {description: Whether its API was seen to answer., type: bool}
    endpoint: {description: The URL of its API; null while it is not known., type: str}
    kubeconfig_secret: {description: The Secret in its host namespace that holds the kubeconfig., type: str}
    kubeconfig_path: {description: The kubeconfig file; null if only the Secret is kept., type: str}
    chart_version: {description: The vCluster version., type: str}
    kubernetes_version: {description: The Kubernetes version., type: str}
"""

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._helm.program import helm_for
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect
from ..module_utils._kube.identity import check_pin
from ..module_utils._tenant import summary
from ..module_utils._tenant.access.kubeconfig_file import with_lasting_paths
from ..module_utils._tenant.hardware.lease_holder import dismiss_lease_holder
from ..module_utils._tenant.hardware.machines import guard_machines, machine_tasks
from ..module_utils._tenant.offboard import check_confirmed, offboard
from ..module_utils._tenant.onboard import onboard
from ..module_utils._tenant.reading import read_request
from ..module_utils._tenant.remote_steps import REMOTE_OPTIONS, RemoteSteps
from ..module_utils._tenant.turn import Turn

OPTIONS = {
    **CONNECTION_OPTIONS,
    "name": {"type": "str", "required": True},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "variables": {"type": "dict"},
    "origin": {"type": "str", "choices": ["inventory", "survey"], "default": "inventory"},
    "answered": {"type": "list", "elements": "str"},
    "search_path": {"type": "list", "elements": "path"},
    "machines": {"type": "list", "elements": "str"},
    **REMOTE_OPTIONS,
}


def manage(params: Object, run: Run) -> Object:
    request, state, remote = read_request(params, run), params["state"], RemoteSteps(params["resume"] or {})
    if state == "absent":
        check_confirmed(request)
    connection, would_return = request.connection(params), state == "absent" and request.origin == "inventory"
    with connect(connection, run) as kube, helm_for(kube, request.helm_binary) as helm:
        check_pin(kube, request.settings["cluster_id"])
        dismiss_lease_holder(kube, run, request)
        tenant = (onboard if state == "present" else offboard)(kube, helm, run, remote, request)
        guard_machines(kube, run, remote, request, connection)
        tenant = with_lasting_paths(kube, run, request, remote, tenant)
        gives_back = Turn.of(remote).gives_back
        lines = [] if gives_back else summary.lines(kube, tenant, state, run, remote, would_return=would_return)
    return {
        "tenant": {"state": state, **tenant},
        "summary": lines,
        "machines": machine_tasks(remote, request, is_closing=state == "absent"),
        **remote.result(),
    }


OPERATION = Operation(OPTIONS, manage, subject="Tenant {name}")

if __name__ == "__main__":
    OPERATION.main()
