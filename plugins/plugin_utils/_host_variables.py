"""Internal: evaluate one inventory host's variables, for its own task and for the fleet's plan alike."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Mapping
from typing import Any

from ansible.errors import AnsibleValueOmittedError
from ansible.template import Templar

from ..module_utils._core.files import expand_home
from ..module_utils._tenant.input.reach import NAME, overreach
from ..module_utils._tenant.input.variables import LISTED, MISTAKES, PIN
from ._feeding import our_names
from ._inherited import inherited_variables
from ._listed_nodes import ListedNodes
from ._mistakes import Mistakes, play_of
from ._yaml_source import as_written

_BUILT = "kubeconfigs/host.yaml"


def evaluated(templar: Templar, variables: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Return the values of those of the variables that are set, and not to omit."""
    values = {}
    for name in filter(variables.__contains__, names):
        with contextlib.suppress(AnsibleValueOmittedError):
            values[name] = templar.template(variables[name])
    return values


def tenant_variables(
    templar: Templar, variables: Mapping[str, Any], mistakes: Mistakes, listed: ListedNodes
) -> dict[str, Any]:
    """Return what the tenant module takes as its option `variables`."""
    ours = evaluated(templar, variables, our_names(variables))
    own = {name: as_written(mistakes.loader, name, value) for name, value in ours.items()}
    written, play = mistakes.written(variables), play_of(variables, str(own.get(NAME) or "").strip())
    found = [*mistakes.of_host(written), *overreach(play, own, mistakes.shared_answers(written, play))]
    site = {**inherited_variables(templar), **evaluated(templar, variables, [PIN])}
    # After a blank answer, and for a survey's tenant, only the record tells whether it has nodes by number.
    if "tenant_node_count" in own or variables.get("__tenant_origin") == "survey":
        site[LISTED] = listed.beside(own)
    return {**site, **own, **({MISTAKES: found} if found else {})}


def host_kubeconfig(templar: Templar, variables: Mapping[str, Any]) -> Any:
    """Return the path or the content of the site's kubeconfig, or an empty text to leave that to the environment."""
    given = evaluated(templar, variables, ["site_kubeconfig"]).get("site_kubeconfig") or ""
    if not isinstance(given, str) or "\n" in given.strip():
        return given
    if not given.strip() and not variables["groups"].get("control_plane"):
        return ""
    # Absolute, since modules start in the playbook's folder.
    path = expand_home(given.strip() or _BUILT).resolve()
    is_job = not given.strip() and not path.is_file() and os.environ.get("K8S_AUTH_HOST")
    return "" if is_job else str(path)
