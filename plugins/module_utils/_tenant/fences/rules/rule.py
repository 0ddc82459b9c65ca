"""Internal: the building blocks of the admission policy's rules, which are in this folder, one file per subject.

Expressions are CEL, where `$name` is short for `variables.name`.
"""

from __future__ import annotations

import json
from typing import NamedTuple

from ...._core.data import Object
from ...._core.names import SETTING, TENANT_LABEL

IS_SYNCER = "request.userInfo.username.startsWith('system:serviceaccount:' + request.namespace + ':')"


class Rule(NamedTuple):
    applies: str
    holds: str
    advice: str
    """The message that tells the user what to write instead. A word in braces is a variable."""


def validation(rule: Rule) -> Object:
    """Return the rule as an entry of a policy's validations."""
    pieces = rule.advice.replace("}", "{").split("{")
    message = " + ".join(f"variables.{piece}" if index % 2 else json.dumps(piece) for index, piece in enumerate(pieces))
    expression = one_line(f"!({rule.applies}) || ({rule.holds})")
    return {"expression": expression, "messageExpression": message, "reason": "Forbidden"}


def one_line(expression: str) -> str:
    return " ".join(expression.replace("$", "variables.").split())


def setting(name: str, default: object = "") -> str:
    """Return CEL that reads a namespace setting. The default applies until onboarding has written it."""
    return f"namespaceObject.metadata.?annotations[?'{SETTING}{name}'].orValue('{default}')"


def under_kai(*rules: Rule) -> tuple[Rule, ...]:
    """Limit rules to the tenants whose pods the host schedules."""
    return tuple(rule._replace(applies=f"!$ownScheduler && ({rule.applies})") for rule in rules)


def requests_gpu(container: str) -> str:
    return f"""{container}.?resources.?limits.orValue({{}}).exists(r,
        (r.startsWith('nvidia.com/gpu') || r.startsWith('nvidia.com/mig-'))
        && quantity(string({container}.resources.limits[r])).isGreaterThan(quantity('0')))"""


VARIABLES = {
    "tenant": f"namespaceObject.metadata.labels['{TENANT_LABEL}']",
    "ownScheduler": f"{setting('scheduler')} == 'own'",
    "sharesNodes": f"{setting('isolation')} != 'dedicated'",
    "kind": "request.operation == 'DELETE' ? '' : request.resource.resource",
    "deletedKind": "request.operation == 'DELETE' ? request.resource.resource : ''",
    "new": "dyn(object)",
    "old": "dyn(oldObject)",
    "labels": "$new.metadata.?labels.orValue({})",
    "notes": "$new.metadata.?annotations.orValue({})",
    "oldLabels": "$old.metadata.?labels.orValue({})",
    "oldNotes": "$old.metadata.?annotations.orValue({})",
    "newPod": "$kind == 'pods' && request.operation == 'CREATE'",
    "oldPod": "$kind == 'pods' && request.operation == 'UPDATE'",
    # An update is judged by what it changes, so a stricter rule never freezes a running pod's status.
    "newSpec": "$newPod || ($oldPod && $new.spec != $old.spec)",
    "usesKai": "$new.spec.?schedulerName.orValue('') == 'kai-scheduler'",
    "containers": """$new.spec.containers + $new.spec.?initContainers.orValue([])
        + $new.spec.?ephemeralContainers.orValue([])""",
    "isFraction": """$notes.exists(k, k in ['gpu-fraction', 'gpu-memory']
        || (k.startsWith('nvidia.com/container.') && k.contains('.gpu-memory.')))""",
    "wantsGpu": f"""$isFraction || size($new.spec.?resourceClaims.orValue([])) > 0
        || $containers.exists(c, {requests_gpu("c")})""",
}
