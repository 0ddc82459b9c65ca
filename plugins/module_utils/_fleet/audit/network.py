"""Internal: a tenant's network policies. They add up, so one that was added can open all that the others close."""

from __future__ import annotations

from collections.abc import Iterator

from ..._core.errors import listed
from ..._core.names import SYNCED_LABEL
from ..._core.run import Run
from ..._helm.release import find_release
from ..._kube.client import Kube
from ..._kube.kinds import NETWORK_POLICY
from ..._kube.objects import name_of
from ..._systems.vcluster.network import ensure_policies, own_policies
from ..._tenant.input.tenant import Tenant
from .checks import Result, failed, not_checked, passed
from .drift import drift_results


def check_network_policies(kube: Kube, tenant: Tenant) -> Iterator[Result]:
    name, rehearsal = tenant.name, Run(check_mode=True)
    wanted = ensure_policies(kube, rehearsal, tenant.cluster)
    if not wanted:
        yield not_checked("network-policy", name, "Its values turn them off.")
        return
    faults = list(drift_results(name, (("network-policy", change) for change in rehearsal.changes)))
    # Onboarding deletes our outdated ones, and those of a release that still has the chart's.
    known = {*wanted, *map(name_of, own_policies(kube, name, tenant.namespace))}
    # The tenant's own are under the check serving, since onboarding takes from them whatever they may not open.
    found = kube.find(NETWORK_POLICY, tenant.namespace, labels=f"!{SYNCED_LABEL}")
    added = [name_of(each) for each in found if name_of(each) not in known]
    release = find_release(kube, name, tenant.namespace) if added else None
    charts = [name_of(each) for each in release.manifests if each["kind"] == NETWORK_POLICY.name] if release else []
    if foreign := [each for each in added if each not in charts]:
        evidence = f"NetworkPolicy {listed(foreign)} was added, and may open what the others close."
        fix = f"Run kubectl delete networkpolicy -n {tenant.namespace} {' '.join(foreign)}."
        faults.append(failed("network-policy", name, evidence, fix))
    yield from faults or [passed("network-policy", name, f"As installed: {listed(sorted(wanted))}.")]
