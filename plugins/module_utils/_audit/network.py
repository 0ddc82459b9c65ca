"""Internal: a tenant's network policies. They add up, so one that was added can open all that the others close."""

from __future__ import annotations

from collections.abc import Iterator

from .._data import Object, dig
from .._helm.release import find_release
from .._kube.client import Kube
from .._kube.compare import drift
from .._kube.kinds import NETWORK_POLICY
from .._kube.objects import labels_of, name_of
from .._kube.wait import listed
from .._names import SYNCED_LABEL
from .._run import Change
from .._tenant.spec import Tenant
from .checks import FLEET, Result, failed, not_checked, passed
from .drift import drift_results, onboarding

ENFORCEMENT = not_checked(
    "network-enforcement", FLEET, "Only packets between real pods would show it, and the audit starts none."
)


def check_network_policies(kube: Kube, tenant: Tenant) -> Iterator[Result]:
    name, release = tenant.name, find_release(kube, tenant.name, tenant.namespace)
    manifests = release.manifests if release else []
    installed = {name_of(each): each for each in manifests if each["kind"] == NETWORK_POLICY.name}
    if not installed:
        yield not_checked("network-policy", name, "Its release has none, or is missing.")
        return
    live = {name_of(each): each for each in kube.find(NETWORK_POLICY, tenant.namespace)}
    changes = [
        Change(NETWORK_POLICY.describe(key), *sides)
        for key, manifest in installed.items()
        if (sides := drift(manifest, live[key]) if key in live else (None, manifest))
    ]
    faults = list(drift_results(name, changes, {"": "network-policy"}))

    def must_go(policy: Object) -> bool:
        # Helm leaves a term that was added to a selector, which can take every pod out from under the policy.
        if own := installed.get(name_of(policy)):
            return not changes and dig(policy, "spec.podSelector") != dig(own, "spec.podSelector", {})
        return not (tenant.spec["trusted"] and SYNCED_LABEL in labels_of(policy))

    if foreign := [key for key, policy in live.items() if must_go(policy)]:
        evidence = f"NetworkPolicy {listed(foreign)} is not as its release has it, and may open what that closes."
        fix = f"Run kubectl delete networkpolicy -n {tenant.namespace} {' '.join(foreign)}, then {onboarding(name)}."
        faults.append(failed("network-policy", name, evidence, fix))
    yield from faults or [passed("network-policy", name, f"As installed: {listed(sorted(installed))}.")]
