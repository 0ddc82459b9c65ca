"""Internal: what one run asks for one tenant."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..._core.data import Object
from ..._core.files import expand_home
from ..._systems.vcluster.request import default_namespace


@dataclass(frozen=True)
class TenantRequest:
    name: str
    origin: str
    given: Object
    """The spec variables that have a value."""
    answered: frozenset[str]
    """The spec variables of a survey, blank or not."""
    settings: Object
    search_path: Sequence[Path]
    machines: Collection[str]
    """The inventory hosts that a private tenant may have."""
    pkey_range: range | None
    """The PKeys that tenants may get, or None where no fabric is configured."""
    is_state_answered: bool = False
    """Whether tenant_state is an extra variable, and so meant for this very run."""
    listed: Mapping[str, Sequence[str] | None] = field(default_factory=dict)
    """Each inventory tenant's tenant_nodes, or None where that cannot be read. Only nodes by number need them."""

    @property
    def namespace(self) -> str:
        return default_namespace(self.name)

    def locate(self, path: str) -> str:
        """Resolve a path against the first search folder that has it, or else against the first folder."""
        candidates = [folder / expand_home(path) for folder in self.search_path]
        return str(next(filter(Path.exists, candidates), candidates[0]))

    @property
    def kubeconfig_path(self) -> Path:
        return self.search_path[0] / expand_home(self.settings["kubeconfig_dir"]) / f"{self.name}.yaml"

    @property
    def helm_binary(self) -> str:
        binary: str = self.settings["helm_binary"]
        return self.locate(binary) if "/" in binary else binary

    def connection(self, params: Object) -> Object:
        kubeconfig = params["kubeconfig"] or self.settings["host_kubeconfig"]
        if isinstance(kubeconfig, str) and "\n" not in kubeconfig:
            kubeconfig = self.locate(kubeconfig)
        context = params["context"] or self.settings["host_context"]
        return {**params, "kubeconfig": kubeconfig, "context": context}
