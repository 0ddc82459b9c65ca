"""Internal: the priority classes that a tenant may use, in its own cluster, whose API refuses a pod of any other.

vCluster erases a pod's class on the way to the host. The policy on GPU pods carries it there as KAI's label.
"""

from __future__ import annotations

from ..._core.data import Object, dig
from ..._core.run import Subject
from ..._kube.client import Kube
from ..._kube.kinds import PRIORITY_CLASS
from ..._kube.objects import name_of
from ..job import Onboarding
from .policy_objects import LABELS, is_default


def ensure_priority_classes(job: Onboarding, inside: Kube | None) -> None:
    """Copy the host's classes. One that the tenant made under the same name stays, since only the name counts."""
    if not job.tenant.has_host_queue:
        return
    wanted = _wanted(job)
    live = {name_of(each): each for each in inside.find(PRIORITY_CLASS)} if inside else {}
    missing = sorted(wanted.keys() - live.keys())
    unwanted = sorted(name for name, each in live.items() if is_default(each) and name not in wanted)
    subject = Subject(PRIORITY_CLASS.name, job.name, "a priority class in its own cluster")
    if missing and job.run.change(subject, None, {"names": missing}) and inside:
        for name in missing:
            copy = PRIORITY_CLASS.new(name, metadata={"labels": LABELS}, value=wanted[name]["value"])
            inside.apply(PRIORITY_CLASS, copy)
    if unwanted and job.run.change(subject, {"names": unwanted}, None) and inside:
        for name in unwanted:
            inside.delete(PRIORITY_CLASS, live[name])


def _wanted(job: Onboarding) -> dict[str, Object]:
    # Where tenant_values has vCluster sync classes, they are its to make.
    if any(dig(job.installed.values, f"sync.{way}.priorityClasses.enabled") for way in ("fromHost", "toHost")):
        return {}
    # Every cluster has the system's classes already.
    allowed = [name for name in job.spec.priority_classes if not name.startswith("system-")]
    return {name_of(each): each for each in job.kube.find(PRIORITY_CLASS) if name_of(each) in allowed}
