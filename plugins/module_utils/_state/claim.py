"""Internal: what one tenant holds, as the ledger keeps it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from decimal import Decimal

from .._core.data import Object
from .._core.domains import covers, overlap
from .._core.errors import Failure
from .._core.stored import known_fields
from .._systems.kai.capacity import DEFAULT_POOL
from .._systems.kai.shares import plain


@dataclass(frozen=True)
class Claim:
    isolation: str
    department: str = ""
    """A private tenant has none, and no host queue."""
    gpus: float = 0
    """Its guarantee, in all node pools together."""
    nodes: list[str] = field(default_factory=list)
    pkey: int = 0
    """Its InfiniBand partition, if it has one."""
    arriving: list[str] = field(default_factory=list)
    """Its nodes that may still run other tenants' pods."""
    leaving: list[str] = field(default_factory=list)
    """Its nodes that no longer run its own pods."""
    cleaning: dict[str, str] = field(default_factory=dict)
    """Its arriving or leaving nodes that run nobody's pods and belong in no partition, each with its cleaning's ID."""
    cleaned: list[str] = field(default_factory=list)
    """Its nodes whose cleaning has ended."""
    paused: str = ""
    """Who paused it: the inventory or a survey."""
    former_departments: list[str] = field(default_factory=list)
    """Earlier departments whose queues may still count this tenant."""
    runai: str = ""
    """dedicated or central for a tenant with Run:ai, which has no department and no host queue."""
    domains: list[str] = field(default_factory=list)
    """The domains under which it may serve. One that it has lost stays until nothing is served there."""
    hosts: list[str] = field(default_factory=list)
    """The names of its own API and Run:ai. Tenants may share one, but it lies in no other tenant's domain."""
    labels: dict[str, str] = field(default_factory=dict)
    """The operator's own, such as a cost centre. They are here so that the history keeps them for bills."""
    closing: bool = False
    """Whether offboarding has begun. Everything stays claimed until it ends."""
    restoring: dict[str, str] = field(default_factory=dict)
    """How far a restore has come, until it has ended."""
    pools: dict[str, float] = field(default_factory=dict)
    """Its guarantee in each node pool that it is given. This is empty if that is only the default one."""
    former_pools: list[str] = field(default_factory=list)
    """The node pools that it once had. Their queues stay, closed, so that pods which still run there are counted."""

    @property
    def guarantees(self) -> Mapping[str, float]:
        return self.pools or {DEFAULT_POOL: self.gpus}

    @property
    def has_node_pools(self) -> bool:
        """Say whether it has, or once had, a node pool other than the default one."""
        return bool(self.pools or self.former_pools)

    @property
    def queue_pools(self) -> list[str]:
        """List the node pools in which it has a queue, open or closed."""
        return list(dict.fromkeys([DEFAULT_POOL, *self.pools, *self.former_pools]))

    def guaranteed(self, guarantees: Mapping[str, float]) -> Claim:
        """Return the claim with these guarantees, by node pool."""
        pools = {} if guarantees.keys() == {DEFAULT_POOL} else dict(guarantees)
        return replace(self, gpus=_exact_sum(guarantees.values()), pools=pools)

    @property
    def departments(self) -> list[str]:
        return list(filter(None, [self.department, *self.former_departments]))

    @classmethod
    def from_stored(cls, where: str, fields: Object) -> Claim:
        """Build a claim from its ledger entry, and check its fields. Call this inside `reading`."""
        claim = cls(**known_fields(where, fields, cls.__annotations__))
        for name, default in vars(cls("")).items():
            value = getattr(claim, name)
            items = value if isinstance(value, (list, dict)) else ()
            wanted_type = (int, float) if name == "gpus" else type(default)
            if not isinstance(value, wanted_type) or not all(isinstance(item, str) for item in items):
                raise TypeError(name)
        if not all(isinstance(gpus, (int, float)) for gpus in claim.pools.values()):
            raise TypeError("pools")
        if claim.isolation not in ("shared", "dedicated", "private"):
            raise ValueError(claim.isolation)
        return claim

    def to_stored(self) -> Object:
        return {key: value for key, value in asdict(self).items() if value or key == "gpus"}

    def on_the_way_to(self, wanted: Claim) -> Claim:
        """Return the claim to hold during a change: the old resources, until they are given back, and the new."""
        in_use = set(self.nodes) - set(self.leaving)
        new = set(wanted.nodes) - in_use if wanted.isolation == "dedicated" else set()
        more = {pool: gpus for pool, gpus in self.guarantees.items() if gpus > wanted.guarantees.get(pool, 0)}
        return replace(
            wanted.guaranteed({**wanted.guarantees, **more}),
            nodes=sorted({*self.nodes, *wanted.nodes}),
            arriving=sorted({*self.arriving, *new}),
            leaving=sorted(set(self.leaving) - set(wanted.nodes)),
            cleaning=self.cleaning,
            cleaned=self.cleaned,
            paused=wanted.paused or self.paused,
            former_departments=sorted(set(self.departments) - {wanted.department}),
        )

    def drained(self, *, of_others: Collection[str] = (), of_own: Collection[str] = ()) -> Claim:
        return replace(
            self,
            arriving=sorted(set(self.arriving) - {*of_others, *of_own}),
            leaving=sorted({*self.leaving, *of_own} & set(self.nodes)),
        )

    def out_of_cleaning(self, nodes: Collection[str]) -> Claim:
        return replace(
            self,
            cleaning={node: each for node, each in self.cleaning.items() if node not in nodes},
            cleaned=sorted(set(self.cleaned) - set(nodes)),
        )


Claims = Mapping[str, Claim]


def default_department(isolation: str) -> str:
    return "dedicated-tenants" if isolation == "dedicated" else "tenants"


def unlike_members(claim: Claim, claims: Claims) -> list[str]:
    """Return the tenants in the claim's department that have another isolation."""
    members = {name: each for name, each in claims.items() if claim.department and each.department == claim.department}
    return sorted(name for name, each in members.items() if each.isolation != claim.isolation and not each.closing)


def domain_conflict(name: str, wanted: Claim, claims: Claims) -> Failure | None:
    """Return why the tenant cannot have the domains and hosts that it does not hold yet, or None if it can."""
    held = claims.get(name, Claim(""))
    domains = [each for each in wanted.domains if each not in held.domains]
    hosts = [each for each in wanted.hosts if each not in held.hosts]
    for other, claim in claims.items() if domains or hosts else ():
        if other == name:
            continue
        for domain in domains:
            for theirs in (each for each in claim.domains if overlap(domain, each)):
                return Failure(
                    f"tenant_ingress.domains has {domain}, and tenant {other} owns {theirs}",
                    f"choose another domain, or first onboard {other} without that one.",
                )
            for theirs in (each for each in claim.hosts if covers(domain, each)):
                return Failure(
                    f"tenant_ingress.domains has {domain}, and tenant {other}'s API or Run:ai is at {theirs}",
                    "choose a domain that leaves that name out.",
                )
        for host in hosts:
            for theirs in (each for each in claim.domains if covers(each, host)):
                return Failure(
                    f"its API or Run:ai would be at {host}, and tenant {other} owns {theirs}",
                    "choose a name outside that domain.",
                )
    return None


def total_gpus(claims: Iterable[Claim], pool: str = DEFAULT_POOL) -> float:
    """Add up the guarantees in one node pool."""
    return _exact_sum(claim.guarantees.get(pool, 0) for claim in claims)


def _exact_sum(numbers: Iterable[float]) -> float:
    # Add as decimals: in floats, 0.1 plus 0.2 would exceed 0.3.
    return plain(sum((Decimal(str(number)) * count for number, count in Counter(numbers).items()), Decimal(0)))
