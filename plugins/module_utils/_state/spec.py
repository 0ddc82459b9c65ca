"""Internal: what a tenant is: the tenant_* variables that its record keeps, with their types and defaults."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._core.data import Object


@dataclass(frozen=True)
class TenantSpec:
    """A tenant's settings, each read by the layer that it belongs to. None means that other fields decide."""

    isolation: str = "shared"
    trusted: bool = False
    department: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    nodes: list[str] = field(default_factory=list)
    node_count: int | None = None
    node_selector: dict[str, str] = field(default_factory=dict)
    auto_nodes: list[Object] = field(default_factory=list, repr=False)
    ib_pkey: int | None = None
    rdma: bool | None = None
    node_packages: list[Object] = field(default_factory=list, repr=False)
    gpus: float | list[dict[str, float]] | None = None
    """One number, or an entry for each node pool. gpu_quota.py reads this and the limit."""
    gpu_limit: float | str | dict[str, float | str] = "unlimited"
    gpu_weight: float = 1
    gpu_fractions: bool | None = None
    max_grace_seconds: int = 600
    max_pod_cpu: str = "8"
    max_pod_memory: str = "32Gi"
    cpu_limit: str | dict[str, str] = "unlimited"
    memory_limit: str | dict[str, str] = "unlimited"
    queue_priority: int | None = None
    priority_classes: list[str] = field(default_factory=lambda: ["train", "build-preemptible", "build", "inference"])
    tolerated_taints: list[str] = field(default_factory=list)
    pod_security: str = "baseline"
    quota: Object = field(default_factory=dict)
    storage: Object | str = "unlimited"
    datasets: list[Object] = field(default_factory=list)
    ingress: Object = field(default_factory=dict)
    load_balancers: int = 0
    allowed_annotations: list[str] = field(default_factory=list)
    expose: Object | None = None
    admin_groups: list[str] = field(default_factory=list)
    viewer_groups: list[str] = field(default_factory=list)
    member_groups: list[str] = field(default_factory=list)
    oidc_client_id: str | None = None
    token_lifetime: str | None = None
    token_role: str = "cluster-admin"
    token_serial: int = 1
    values: Object = field(default_factory=dict, repr=False)
    stacks: list[Object] = field(default_factory=list, repr=False)
    runai: str = ""
    runai_teams: list[Object] = field(default_factory=list)
    runai_settings: Object = field(default_factory=dict, repr=False)

    @property
    def needs_fabric_keys(self) -> bool:
        """Say whether someone untrusted can send management packets: as root on a machine, or from an RDMA device."""
        return not self.trusted and (self.isolation == "private" or bool(self.rdma))


DEFAULTS = vars(TenantSpec())
