"""Internal: an admission policy that a layer keeps inside a tenant's cluster, and the parts to build one from.

Such a policy is a convenience, since the tenant may delete it. Only the host's policy is a fence.
Expressions are CEL, where `$name` is short for `variables.name`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from .._core.data import Object


class Policy(NamedTuple):
    name: str
    """The objects' name, without our domain."""
    wording: str
    """What the plan and the audit call it."""
    spec: Object
    """The spec of a MutatingAdmissionPolicy if it has `mutations`, else of a ValidatingAdmissionPolicy."""
    warns: bool = False
    """Whether a validating policy only warns, instead of refusing."""

    @property
    def mutates(self) -> bool:
        return "mutations" in self.spec


def matching(group: str, version: str, resource: str, *operations: str) -> Object:
    """Return the matchConstraints for one namespaced resource."""
    rule = {"apiGroups": [group], "apiVersions": [version], "operations": list(operations), "resources": [resource]}
    return {"resourceRules": [{**rule, "scope": "Namespaced"}]}


def variables(expressions: Mapping[str, str]) -> list[Object]:
    return [{"name": name, "expression": cel(expression)} for name, expression in expressions.items()]


def json_patch(expression: str) -> Object:
    """Return a mutation whose expression gives a list of JSONPatch."""
    return {"patchType": "JSONPatch", "jsonPatch": {"expression": cel(expression)}}


def ensuring(section: str) -> str:
    """Return CEL for the patches that give an object `labels` or `annotations`, if it has none to add to."""
    return f"(has(dyn(object).metadata.{section}) ? [] : {adding(f'/metadata/{section}', '{}')})"


def adding(path: str, value: str) -> str:
    """Return CEL for a list with one patch, which sets a field to an expression."""
    return f"[JSONPatch{{op: 'add', path: '{path}', value: {value}}}]"


def path_of(section: str, key: str) -> str:
    """Return the JSON pointer to a label or an annotation."""
    return f"/metadata/{section}/{key.replace('/', '~1')}"


def cel(expression: str) -> str:
    """Return the expression on one line, with its variables spelt out."""
    return " ".join(expression.replace("$", "variables.").split())
