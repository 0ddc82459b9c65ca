"""Internal: the nodes that the inventory's tenants list by name, which are never chosen for another by number."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleError
from ansible.template import Templar

from ..module_utils._core.errors import Failure
from ..module_utils._core.input import is_blank
from ..module_utils._core.node_ranges import node_list
from ._yaml_source import as_written

_NODES = "tenant_nodes"
_HOST = ("tenant_host_kubeconfig", "tenant_host_context")


class ListedNodes:
    """Reads every tenant of the inventory once, when it is first asked, whatever --limit says."""

    def __init__(self, templar: Templar, task_variables: Mapping[str, Any]) -> None:
        self._templar, self._variables = templar, task_variables
        self._lists: dict[str, tuple[list[Any], list[str] | None]] | None = None

    def beside(self, own: Mapping[str, Any]) -> dict[str, list[str] | None]:
        """Return the nodes of each tenant on the same host cluster, or None for one whose list cannot be read."""
        if self._lists is None:
            self._lists = self._read()
        host = [own.get(name) or None for name in _HOST]
        return {name: nodes for name, (theirs, nodes) in self._lists.items() if nodes is None or theirs == host}

    def _read(self) -> dict[str, tuple[list[Any], list[str] | None]]:
        hostvars, lists = self._variables["hostvars"], {}
        # A survey's tenant_nodes, even a blank one, would hide every host's own. No public interface leaves it out.
        manager = copy.copy(hostvars._variable_manager)
        manager._extra_vars = {name: value for name, value in manager.extra_vars.items() if name != _NODES}
        for name in self._variables["groups"].get("tenants", ()):
            scope = manager.get_vars(host=hostvars._inventory.get_host(name), include_hostvars=False)
            if not is_blank(scope.get(_NODES)):
                lists[name] = self._of_host({**scope, "hostvars": hostvars}, hostvars._loader)
        return lists

    def _of_host(self, scope: dict[str, Any], loader: Any) -> tuple[list[Any], list[str] | None]:
        templar = self._templar.copy_with_new_env(available_variables=scope)
        try:
            nodes, *host = (templar.template(scope.get(name)) or None for name in (_NODES, *_HOST))
            return host, node_list()(_NODES, as_written(loader, _NODES, nodes)) if nodes else []
        except (AnsibleError, Failure):
            return [], None
