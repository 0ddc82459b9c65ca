"""Internal: wait until a tenant's API server applies the policies that were just written.

No status tells that. But the server learns of policies, and of bindings, in the order of their writes. So a marker
policy is written last, and once a dry run shows its effect, all earlier ones are in force too.
"""

from __future__ import annotations

import secrets

from ..._core.data import dig
from ..._core.names import DOMAIN
from ..._core.run import Deadline, Run
from ..._kube.api_error import ApiError
from ..._kube.client import Kube
from ..._kube.kinds import CONFIG_MAP, Kind
from ..._kube.wait import Timeout, Wait
from ..policy import Policy, adding, json_patch, matching
from .policy_objects import objects_of

_LONGEST_SECONDS = 30
_LABEL = f"{DOMAIN}/in-force"


def wait_until_in_force(inside: Kube, run: Run, tenant: str, kinds: tuple[Kind, Kind], *, mutates: bool) -> None:
    """Wait for the mutating or the validating policies. If time runs out, only warn: the tenant may be the cause."""
    token = secrets.token_hex(8)
    marker = objects_of(_marker(token, mutates=mutates), kinds)
    for kind, item in marker:
        inside.create(kind, item)
    try:
        waiting = Wait(run, "its admission policies", Deadline(_LONGEST_SECONDS))
        waiting.poll(lambda: _missing(inside, token), longest_pause=0.25)
    except Timeout as timeout:
        run.warn(f"The first pods of tenant {tenant} may lack their defaults: {timeout}")
    for kind, item in reversed(marker):
        inside.delete(kind, item)


def _marker(token: str, *, mutates: bool) -> Policy:
    probes = {**matching("", "v1", "configmaps", "CREATE"), "objectSelector": {"matchLabels": {_LABEL: token}}}
    stamp = json_patch(adding("/data/marker", f"'{_stamp(token)}'"))
    refusal = {"expression": "false", "message": _stamp(token)}
    effect = {"mutations": [stamp]} if mutates else {"validations": [refusal]}
    return Policy(f"in-force-{token}", "", {"matchConstraints": probes, **effect})


def _stamp(token: str) -> str:
    return f"seen-{token}"


def _missing(inside: Kube, token: str) -> str | None:
    probe = CONFIG_MAP.new(f"probe-{token}", "kube-system", metadata={"labels": {_LABEL: token}}, data={"marker": ""})
    try:
        reply = inside.request("POST", CONFIG_MAP.path("kube-system"), probe, query={"dryRun": "All"}, retry=False)
    except ApiError as error:
        # A new server answers 503 until it has read its own schemas.
        return None if _stamp(token) in error.reason else error.reason
    return None if dig(reply, "data.marker") == _stamp(token) else "they are not in force yet"
