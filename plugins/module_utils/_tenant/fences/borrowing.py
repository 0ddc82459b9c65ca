"""Internal: the host's mutating policy, which lets a service's or a notebook's pod borrow once the quota is full.

KAI lets a pod borrow only if it can be preempted, and only KAI knows what a tenant uses. So such a pod starts
non-preemptible, and this policy changes that in the very write in which KAI reports that the pod does not fit.
"""

from __future__ import annotations

from ..._core.data import Object
from ..._core.names import DOMAIN
from ..._core.run import Run
from ..._kube.client import Kube
from ..._kube.mutating import ensure_mutating_policy, mutating_kinds
from ..policy import adding, cel, json_patch, matching, path_of
from .rules.rule import IS_SYNCER

BORROWING_POLICY = f"borrowing.{DOMAIN}"
MAY_BORROW = f"{DOMAIN}/may-borrow"
PREEMPTIBILITY = "kai.scheduler/preemptibility"

_GROUP = "pod-group-name"
# KAI gives a pod no reason code, only these words. It checks the cap first, and then says nothing of the guarantee.
# A pod that fits the guarantee has by then displaced its tenant's lower classes, which one beyond it may not do.
_DOES_NOT_FIT = "Non-preemptible workload is over quota|quota has reached the allowable limit"

_CONDITIONS = {
    "waits-and-may-borrow": f"""dyn(object).spec.?nodeName.orValue('') == ''
        && dyn(object).metadata.?annotations[?'{MAY_BORROW}'].orValue('') == 'true'
        && dyn(object).metadata.?annotations[?'{_GROUP}'].hasValue()""",
    # The members of a gang or of a Spark job share a group, and must agree.
    "alone-and-undecided": f"""!dyn(object).metadata.?labels.orValue({{}})
        .exists(key, key in ['{PREEMPTIBILITY}', 'spark-app-selector'])""",
    "refused-by-kai": f"""!({IS_SYNCER}) && dyn(object).?status.?conditions.orValue([])
        .exists(c, c.type == 'PodScheduled' && c.?message.orValue('').matches('{_DOES_NOT_FIT}'))""",
}
# The pod-grouper skips a pod that has a group and no owner. Without the annotation, it updates that same group.
_PATCH = f"""{adding(path_of("labels", PREEMPTIBILITY), "'preemptible'")}
    + [JSONPatch{{op: 'remove', path: '{path_of("annotations", _GROUP)}'}}]"""


def lends_on_demand(host: Kube) -> bool:
    """Say whether the host serves the API that this policy needs."""
    return mutating_kinds(host) is not None


def ensure_borrowing_policy(host: Kube, run: Run, tenants: Object) -> None:
    """Keep the policy over the namespaces that `tenants` matches, if the host can have it."""
    policy = {
        # It is no fence, and must never hold up a pod's status.
        "failurePolicy": "Ignore",
        "reinvocationPolicy": "Never",
        "matchConstraints": {**tenants, **matching("", "v1", "pods/status", "UPDATE")},
        "matchConditions": [{"name": name, "expression": cel(each)} for name, each in _CONDITIONS.items()],
        "mutations": [json_patch(_PATCH)],
    }
    ensure_mutating_policy(host, run, BORROWING_POLICY, policy, tenants)
