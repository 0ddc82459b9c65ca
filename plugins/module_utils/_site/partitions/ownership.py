"""Internal: where the ledger says that each node's ports belong."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

from ..._core.data import Object
from ..._core.errors import Failure, listed
from ..._core.input import names, switch, text
from ..._core.names import check_dns_name
from ..._state.claim import Claim, Claims
from ..._state.ports import Facts
from ..._systems.infiniband.base.pkeys import format_range, parse_pkey, parse_pkeys, parse_range
from ..._systems.infiniband.layout import Layout, Wanted


@dataclass(frozen=True)
class Site:
    pool: int
    pkey_range: range
    shared: list[int]

    @classmethod
    def from_options(cls, params: Object) -> Site:
        site = cls(
            parse_pkey("ib_fabric_pool_pkey", params["pool_pkey"]),
            parse_range("ib_fabric_pkey_range", params["pkey_range"]),
            parse_pkeys("ib_fabric_shared_pkeys", params["shared_pkeys"]),
        )
        if site.pool in site.shared:
            raise Failure(f"ib_fabric_shared_pkeys has {site.pool:#x}, which is the pool's", "take it out.")
        for pkey in (site.pool, *site.shared):
            if pkey in site.pkey_range:
                raise Failure(
                    f"{'ib_fabric_pool_pkey' if pkey == site.pool else 'ib_fabric_shared_pkeys'} has {pkey:#x}, which "
                    f"a tenant could be given from ib_fabric_pkey_range {format_range(site.pkey_range)}",
                    "move either.",
                )
        return site

    def check_free(self, tenant: str, pkey: int) -> None:
        if pkey == self.pool or pkey in self.shared:
            holder = "the pool's" if pkey == self.pool else "in ib_fabric_shared_pkeys"
            raise Failure(f"PKey {pkey:#x} of tenant {tenant} is {holder}", "choose another for either.")


@dataclass(frozen=True)
class Tenant:
    name: str
    pkey: int
    nodes: list[str]
    leaving: list[str]
    closing: bool
    cleaning: list[str]
    """Nodes between owners, whose ports are in no partition."""
    parting: Collection[str] = ()
    """The nodes that are about to leave. One of them that is down must not block the change."""

    @classmethod
    def from_options(cls, given: Object) -> Tenant:
        read = names(check_dns_name)
        nodes, leaving, cleaning = (read(key, given[key] or []) for key in ("nodes", "leaving", "cleaning"))
        pkey = 0 if str(given["pkey"] or 0).strip() == "0" else parse_pkey("pkey", given["pkey"])
        if switch("closing", given["closing"]):
            return cls(text("name", given["name"]), pkey, [], sorted({*nodes, *leaving}), True, cleaning)
        staying, parting = sorted(set(nodes) - set(leaving)), read("parting", given["parting"] or [])
        return cls(text("name", given["name"]), pkey, staying, leaving, False, cleaning, parting)


@dataclass(frozen=True)
class Fleet:
    site: Site
    facts: Facts
    claims: Claims
    host_nodes: Collection[str]
    """The host's nodes except the held ones, whose ports are in no partition."""

    def members(self) -> dict[int, list[int]]:
        """Return the port GUIDs of the pool's partition and of each tenant's, by PKey."""
        held = {name: _held(claim) for name, claim in self.claims.items() if claim.pkey}
        for name in held:
            self.site.check_free(name, self.claims[name].pkey)
        pool = set(self.host_nodes).difference(*held.values(), *(claim.cleaning for claim in self.claims.values()))
        tenants = {self.claims[name].pkey: self.facts.guids(nodes) for name, nodes in held.items()}
        return {self.site.pool: self.facts.guids(pool), **tenants}

    def whole_layout(self, *, prune: bool) -> Layout:
        wanted = [self._wanted(pkey, guids, best_effort=True) for pkey, guids in self.members().items()]
        for name, claim in self.claims.items():
            if claim.pkey in self.facts.pkeys:
                self._check_known(name, _held(claim))
        ends = [self.site.pkey_range[0], self.site.pkey_range[-1]]
        # Former partitions come from a pool that had another PKey, or a tenant removed from the ledger by hand.
        former = [Wanted(pkey, []) for pkey in sorted(self.facts.pkeys - {each.pkey for each in wanted})]
        former = [each for each in former if each.pkey not in self.site.shared]
        return Layout([*former, *wanted], shared=self.site.shared, known=self._known, prune=ends if prune else [])

    def tenant_layout(self, tenant: Tenant) -> Layout:
        """Return a layout that changes only this tenant's partition and, in the pool's, only its nodes' ports."""
        self.site.check_free(tenant.name, tenant.pkey)
        self._check_one_owner(tenant)
        self._check_known(tenant.name, set(tenant.nodes) - set(tenant.parting))
        guids = self.facts.guids(tenant.nodes)
        returning = self.facts.guids(set(tenant.leaving).intersection(self.host_nodes) - set(tenant.cleaning))
        wanted = [self._wanted(self.site.pool, returning, best_effort=True, append=True)]
        take_from = [self.site.pool]
        if tenant.closing and tenant.pkey not in self.facts.pkeys:
            # It never got its partition, perhaps because the PKey was somebody else's.
            take_from.append(tenant.pkey)
        else:
            own = self._wanted(tenant.pkey, guids)
            rivals = [node for name, claim in self.claims.items() if name != tenant.name for node in _held(claim)]
            own = replace(own, rivals=self.facts.guids(rivals)) if own.new else own
            wanted.insert(0, replace(own, may_be_down=self.facts.guids(tenant.parting)))
        released = sorted(set(self.facts.guids([*tenant.leaving, *tenant.cleaning])) - set(returning))
        return Layout(wanted, take_from, released, self._known, self.site.shared, isolated=guids)

    def pkey_for(self, name: str) -> int:
        """Return the tenant's PKey, or else the one that the ledger would give it next."""
        taken = {claim.pkey for claim in self.claims.values()}
        held = self.claims[name].pkey if name in self.claims else 0
        return held or next((pkey for pkey in self.site.pkey_range if pkey not in taken), 0)

    def check_claimed(self, tenant: Tenant) -> None:
        """Refuse if the ledger no longer matches the request, since an outdated run must not move ports."""
        claim = self.claims.get(tenant.name)
        agrees = claim and claim.pkey == tenant.pkey and set(tenant.nodes) == _held(claim)
        if not tenant.closing and not agrees:
            raise Failure(
                f"the ledger does not give tenant {tenant.name} this PKey and these nodes", "onboard it again."
            )

    @property
    def _known(self) -> list[int]:
        return self.facts.guids(self.facts.node_guids)

    def _wanted(self, pkey: int, guids: list[int], *, best_effort: bool = False, append: bool = False) -> Wanted:
        return Wanted(pkey, guids, append, best_effort, new=pkey not in self.facts.pkeys)

    def _check_known(self, tenant: str, nodes: Collection[str]) -> None:
        if unknown := sorted(node for node in nodes if node not in self.facts.node_guids):
            raise Failure(
                f"the port GUIDs of {listed(unknown)}, of tenant {tenant}, are not known",
                "add them to ib_fabric_node_guids. On the node, ibstat -p lists them.",
            )

    def _check_one_owner(self, tenant: Tenant) -> None:
        for name, claim in self.claims.items():
            if name != tenant.name and tenant.pkey and claim.pkey == tenant.pkey:
                raise Failure(f"PKey {tenant.pkey:#x} belongs to tenant {name}", f"choose another for {tenant.name}.")
            taken = sorted({*tenant.nodes, *tenant.leaving, *tenant.cleaning} & set(claim.nodes))
            if name != tenant.name and taken:
                raise Failure(f"the ports of {listed(taken)} belong to tenant {name}", "choose other nodes.")


def _held(claim: Claim) -> set[str]:
    return set(claim.nodes) - {*claim.leaving, *claim.arriving}
