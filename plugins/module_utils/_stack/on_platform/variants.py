"""Internal: mirrors and overrides on the Platform, where templates are shared and so must not be edited for one user.

The instance gets the changed tasks inline, and its own copy of each App that they change.
"""

from __future__ import annotations

import contextlib
from copy import deepcopy
from dataclasses import dataclass, field

from ..._core.data import Object, dig
from ..._core.errors import Failure
from ..._core.names import check_dns_label
from ..._core.run import Run
from ..._kube.api_error import ApiError
from ..._kube.client import Kube
from ..._kube.ensure import ensure_deleted
from ..._kube.objects import labels_of
from ..apps import referenced_app
from ..charts import mirrored
from ..child import OWNER_LABEL
from ..documents import Document
from ..fields import map_strings, strings
from ..render import digest_of
from ..request import Request
from ..stack import TEMPLATE_KINDS, Stack
from ..tasks import APP, Task
from .objects import INSTANCE, TEMPLATE_RESOURCES

_CHART_FIELDS = {"name": "name", "version": "version", "repo_url": "repoURL"}
_APP_FIELDS = {"namespace": "defaultNamespace", "wait": "wait"}
_NO_LOGIN = "an App would show the login to all who may read it; use usernameRef and passwordRef in the App"
_NO_FILES = "it cannot read files on this machine"
_NO_FLAG = "an App has no such setting"
_CANNOT = {
    **dict.fromkeys(("username", "password"), _NO_LOGIN),
    **dict.fromkeys(("path", "ca_cert"), _NO_FILES),
    **dict.fromkeys(("refresh_crds", "disable_openapi_validation"), _NO_FLAG),
    "values": "it has no values that are sure to win over an App's; give the App a parameter",
    "release_name": "it names the release of a referenced App itself; set releaseName in an inline App",
    "validate_certs": "it takes that from the App; set insecureSkipTlsVerify there",
}


@dataclass
class Variant:
    template: Object = field(default_factory=dict)
    """The instance's inline template; empty if nothing differs from the files."""
    copies: list[Document] = field(default_factory=list)


def check_honoured(request: Request) -> None:
    entries = [("chart_repositories", each) for each in request.chart_repositories]
    entries += [("overrides", part) for each in request.overrides for part in (each, each.get("chart") or {})]
    for option, entry in entries:
        for key, why in _CANNOT.items():
            if entry.get(key) is False if key == "validate_certs" else entry.get(key):
                raise _refusal(f"{key} in {option}", why)


def variant_of(stack: Stack, namespace: str) -> Variant:
    if not stack.request.overrides and not stack.request.chart_repositories:
        return Variant()
    original = dig(stack.template.body, "spec.template" if stack.template.kind == INSTANCE.name else "spec")
    template = {key: deepcopy(original[key]) for key in ("parameters", "tasks", "publishedOutputs") if key in original}
    copies = []
    for entry, task in zip(template["tasks"], stack.tasks.values()):
        # YAML aliases may have made several tasks share one body.
        body = entry[task.type] = deepcopy(task.body)
        if body.get("template"):
            body["template"]["spec"] = _changed(body["template"].get("spec"), task, stack.request)
        elif copy := _copy(stack, task, _owner(stack.name, namespace)):
            body["templateRef"]["name"] = copy.name
            copies.append(copy)
    return Variant(template, copies) if template["tasks"] != original["tasks"] else Variant()


def remove_copies(kube: Kube, run: Run, name: str, namespace: str) -> None:
    owner = _owner(name, namespace)
    for kind in (TEMPLATE_RESOURCES[each] for each in TEMPLATE_KINDS.values()):
        found = []
        # A user who may not list them has made none, and a Platform without Argo CD may not serve its kind.
        with contextlib.suppress(ApiError):
            found = kube.find(kind, labels=f"{OWNER_LABEL}={owner}")
        for item in found:
            if labels_of(item).get(OWNER_LABEL) == owner:
                ensure_deleted(kube, run, kind, item)


def _owner(name: str, namespace: str) -> str:
    return f"{name[:40]}-{digest_of([namespace, name])[:8]}"


def _copy(stack: Stack, task: Task, owner: str) -> Document | None:
    kind, name, request = TEMPLATE_KINDS[task.type], str(task.body["templateRef"]["name"]), stack.request
    if "{{" in name:
        if request.override(task.name) or request.chart_repositories:
            raise _refusal(f"mirrors or overrides for task {task.name}", f"it chooses that task's {kind} by itself")
        return None
    document = stack.library.require(kind, name, task.where)
    if task.type == APP:
        referenced_app(document, str(dig(task.body, "templateRef.version", "")))
    original = dig(document.body, "spec", {})
    spec = _changed(original, task, request)
    if spec == original:
        return None
    metadata = {"name": f"{owner}-{task.name}", "labels": {OWNER_LABEL: owner}}
    return Document({"kind": kind, "metadata": metadata, "spec": spec}, f"a copy of {document}")


def _changed(spec: Object, task: Task, request: Request) -> Object:
    override, spec = request.override(task.name), deepcopy(spec)
    chart = {key: value for option, key in _CHART_FIELDS.items() if (value := dig(override, f"chart.{option}"))}
    if "namespace" in override:
        check_dns_label(f"the namespace of task {task.name} in overrides", override["namespace"])
    for version in (dig(spec, "versions") or [spec]) if override else []:
        version.update({key: override[option] for option, key in _APP_FIELDS.items() if option in override})
        if chart and not dig(version, "config.chart"):
            raise Failure(f"overrides gives task {task.name} a chart, but its App has none", "remove that.")
        if chart:
            version["config"]["chart"].update(chart)
            _drop_login(version["config"]["chart"], "repoURL" in chart)
    if request.chart_repositories and any(p.endswith(".repoURL") and "{{" in text for p, text in strings(spec)):
        raise _refusal(f"mirrors for task {task.name}", "its repoURL is a template; set that parameter instead")
    for version in [spec, *dig(spec, "versions", [])]:
        url = dig(version, "config.chart.repoURL", "")
        _drop_login(dig(version, "config.chart", {}), mirrored(url, request) != url)
    changed: Object = map_strings(spec, lambda p, text: mirrored(text, request) if p.endswith(".repoURL") else text)
    return changed


def _drop_login(chart: Object, has_moved: bool) -> None:
    """A login that was meant for the original is not sent elsewhere."""
    for key in ("username", "password", "usernameRef", "passwordRef", "insecureSkipTlsVerify") if has_moved else ():
        chart.pop(key, None)


def _refusal(what: str, why: str) -> Failure:
    return Failure(f"the Platform's controller cannot honour {what}: {why}.", "Or use engine: native.")
