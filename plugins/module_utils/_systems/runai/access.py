"""Internal: Run:ai's access rules, each of which gives one subject one role in one scope."""

from __future__ import annotations

from collections.abc import Iterable

from ..._core.data import Object
from ..._core.effects import REVOKES, Effect
from ..._core.errors import Failure
from ..._core.run import Run, Subject
from .organization import RULES, Organization, Scope

SUBJECTS = {"user": "user", "group": "group", "service_account": "service-account"}
"""Run:ai's subject type for each option."""


def new_rule(org: Organization, scope: Scope, member: Object) -> Object:
    """Build the access rule for a member, which has a role and one of the subjects."""
    option, role = next(option for option in SUBJECTS if member.get(option)), org.role(member["role"])
    return {
        "subjectType": SUBJECTS[option],
        "subjectId": member[option],
        "roleId": role["id"],
        "roleName": role["name"],
        "scopeType": scope.type,
        "scopeId": scope.id,
    }


def identity(rule: Object) -> str:
    """Return a key shared by rules that grant the same in a scope. A user is an email address, so case is ignored."""
    subject_type = _subject_type(rule)
    subject = rule["subjectId"].lower() if subject_type == "user" else rule["subjectId"]
    return f"{rule['roleId']}/{subject_type}/{subject}"


def like(rule: Object, rules: Iterable[Object]) -> list[Object]:
    return [each for each in rules if identity(each) == identity(rule)]


def ensure_rule(org: Organization, run: Run, scope: Scope, rule: Object) -> Object:
    if found := like(rule, org.rules(scope)):
        return found[0]
    if org.role(rule["roleName"]).get("effectiveEnabled") is False:
        raise Failure(f"Run:ai's role {rule['roleName']!r} is disabled", "enable it there, or choose another.")
    if run.change(_subject(org, scope, rule), None, _settings(scope, rule)):
        body = {**{key: value for key, value in rule.items() if key != "roleName"}, "clusterId": org.uuid}
        rule = {**rule, **org.api.create(RULES, body, lambda: next(iter(like(body, org.read_rules(scope))), None))}
    org.rules(scope).append({"id": "", **rule})
    return org.rules(scope)[-1]


def remove_rule(org: Organization, run: Run, scope: Scope, live: Object) -> None:
    def missing() -> str | None:
        return "it is still listed" if any(each["id"] == live["id"] for each in org.read_rules(scope)) else None

    subject = _subject(org, scope, live)
    if run.change(subject, _settings(scope, live), None, effects=[Effect(REVOKES, f"the {subject}")]):
        org.api.delete(f"{RULES}/{live['id']}")
        org.api.wait(f"Run:ai to delete access rule {live['id']}", missing, "It still grants access; run again.")
    org.rules(scope).remove(live)


def describe_rule(scope: Scope, rule: Object) -> Object:
    """Describe a rule as the modules return it."""
    return {"id": str(rule["id"]), **_settings(scope, rule)}


def _settings(scope: Scope, rule: Object) -> Object:
    return {
        "subject_type": _subject_type(rule),
        "subject": rule["subjectId"],
        "role": rule["roleName"],
        "scope_type": scope.type,
        "scope": scope.name,
    }


def _subject_type(rule: Object) -> str:
    # "app" is the former name of a service account.
    return {"app": "service_account", "service-account": "service_account"}.get(rule["subjectType"]) or str(
        rule["subjectType"]
    )


def _subject(org: Organization, scope: Scope, rule: Object) -> Subject:
    where = org.cluster if scope.type == "cluster" else f"{org.cluster}/{scope.name}"
    return Subject("Run:ai access rule", f"for {rule['subjectId']} as {rule['roleName']} in {scope.type} {where}")
