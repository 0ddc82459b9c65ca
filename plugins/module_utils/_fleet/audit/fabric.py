"""Internal: the results of the fabric's own audit, assigned to tenants."""

from __future__ import annotations

from collections.abc import Iterator

from ..._core.data import Object
from ..._core.errors import listed
from ..._core.run import Run
from ..._kube.client import Kube
from ..._site.partitions.membership import tenants_needing_keys
from ..._state.ports import Store
from ..._systems.infiniband.base.guids import format_guid
from ..._systems.infiniband.controls import MEMBERS, ONE_PARTITION, SHARING
from ..._systems.infiniband.findings import FAIL
from ..._systems.infiniband.keys import NEEDED
from .checks import FLEET, Result, failed, not_checked, passed
from .scope import Scope

_FIX = "Run site.yml."


def check_fabric(kube: Kube, run: Run, scope: Scope, audit: Object | None) -> Iterator[Result]:
    """Yield results from `audit`, which ufm_security_profile_info returned, even on failure. None means no fabric."""
    facts = Store(kube, run).facts
    owners = {hex(claim.pkey): name for name, claim in scope.claims.items() if claim.pkey}
    audited = {name: pkey for pkey, name in owners.items() if name in scope.audited}
    if audit is None and not facts.pkeys and not owners:
        return
    if audit is None or "findings" not in audit:
        why = "ib_fabric_backend is not set for this run." if audit is None else "The fabric could not be read."
        yield not_checked("fabric", FLEET, why)
        yield from (not_checked("partition", name, why) for name in (FLEET, *audited))
        if audit is not None:
            yield failed("complete", FLEET, str(audit.get("msg") or why), "Mend that, and audit again.")
        return

    misplaced = audit.get("misplaced_ports")
    told_by_port = (MEMBERS.name, ONE_PARTITION.name) if misplaced else (MEMBERS.name,)
    rooted = tenants_needing_keys(kube, scope.claims)
    for each in audit["findings"]:
        is_needed = bool(rooted) and each["control"] in NEEDED and each["supported"]
        # No profile requires it, since onboarding cannot mend it.
        is_breach = (each["control"], each["status"]) == (SHARING.name, FAIL)
        if (each["required"] or is_breach or is_needed) and each["control"] not in told_by_port:
            evidence = f"{each['control']}: {each['evidence']}"
            evidence += f" Untrusted tenant {listed(rooted)} needs it." if is_needed else ""
            fix = each["fix"] if each["status"] == FAIL else ""
            yield Result("fabric", FLEET, each["status"], evidence, fix, each["severity"])
    is_unclaimed = any(gap.claim.nodes for gap in scope.gaps.values())
    if misplaced is None or is_unclaimed:
        why = "The fabric's profile keeps no partitions, or they could not be loaded."
        why = "The ledger lacks a claim, so a partition's owner is not known." if is_unclaimed else why
        yield from (not_checked("partition", name, why) for name in (FLEET, *audited))
        return
    nodes = {format_guid(guid): node for node, guids in facts.node_guids.items() for guid in guids}
    yield from _ports(misplaced, owners, audited, nodes)
    for pkey in audit["unowned_partitions"]:
        fix = "Add it to ib_fabric_shared_pkeys or, inside ib_fabric_pkey_range, run site.yml -e ib_fabric_prune=true."
        yield failed("orphans", FLEET, f"Partition {pkey} is in no tenant's claim.", fix)


def _ports(
    misplaced: list[Object], owners: dict[str, str], audited: dict[str, str], nodes: dict[str, str]
) -> Iterator[Result]:
    """Report each misplaced port once: for the tenant whose partition it is in, or else for its owner."""

    def named(pkey: str) -> str:
        return f"{pkey} (tenant {owners[pkey]})" if pkey in owners else pkey

    faults: dict[str, list[str]] = {}
    touched = set()
    for port in misplaced:
        home, found = port["expected"], port["found"]
        concerned = [owners[pkey] for pkey in (*found, home) if owners.get(pkey) in audited]
        concerned.sort(key=lambda name: name == owners.get(home))
        touched.update(concerned)
        where = f"is in {' and '.join(map(named, found)) or 'no partition'}"
        belongs = f"belongs in {named(home)}" if home else "is no node's"
        node = f" of {nodes[port['guid']]}" if port["guid"] in nodes else ""
        faults.setdefault(next(iter(concerned), FLEET), []).append(f"{port['guid']}{node} {where}, and {belongs}")
    for name, lines in faults.items():
        yield failed("partition", name, f"Port {listed(lines, 4)}.", _FIX)
    for name, pkey in audited.items():
        if name not in touched:
            yield passed("partition", name, f"Partition {pkey} holds its nodes' ports and no others.")
        elif name not in faults:
            yield not_checked("partition", name, "A port that concerns it is reported for another tenant.")
    if not misplaced:
        yield passed("partition", FLEET, "Each port is where the ledger says.")
