"""Internal: the options of one stack instance."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from .._core.data import Object
from .._core.errors import Failure
from .._core.names import check_dns_label
from .._core.quantity import duration_seconds
from .._helm.chart import CHART_OPTIONS
from .data_objects import check_reference

DEFAULT_IMAGE = "alpine/k8s:1.36.0"
PLATFORM_IMAGE = "ghcr.io/loft-sh/vcluster-platform:4.12.0"
MOST_PARALLEL = 64

_HEALTH_CHECK = {
    "task": {"type": "str", "required": True},
    "api_version": {"type": "str", "default": "v1"},
    "kind": {"type": "str", "required": True},
    "name": {"type": "str"},
    "namespace": {"type": "str"},
    "label_selector": {"type": "str"},
    "min_count": {"type": "int", "default": 1},
    "condition": {"type": "str", "required": True},
}
_REPOSITORY = {
    "url": {"type": "str", "required": True},
    "mirror": {"type": "str"},
    **{name: CHART_OPTIONS[name] for name in ("username", "password", "ca_cert", "validate_certs")},
}
_OVERRIDE = {
    "task": {"type": "str", "required": True},
    "chart": {"type": "dict", "options": {**CHART_OPTIONS, "version": {"type": "str"}}},
    "values": {"type": "dict"},
    "namespace": {"type": "str"},
    "release_name": {"type": "str"},
    "wait": {"type": "bool"},
    "refresh_crds": {"type": "bool", "default": False},
    "disable_openapi_validation": {"type": "bool", "default": False},
}
STACK_OPTIONS: Object = {
    "name": {"type": "str", "required": True},
    "src": {"type": "list", "elements": "path"},
    "template_ref": {"type": "str"},
    "parameters": {"type": "dict"},
    "prune_policy": {"type": "str", "choices": ["retain", "prune", "Retain", "Prune"]},
    "confirm_delete": {"type": "list", "elements": "str"},
    "retry": {"type": "list", "elements": "str"},
    "health_checks": {"type": "list", "elements": "dict", "options": _HEALTH_CHECK},
    "chart_repositories": {"type": "list", "elements": "dict", "options": _REPOSITORY},
    "overrides": {"type": "list", "elements": "dict", "options": _OVERRIDE},
    "adopt": {"type": "bool", "default": False},
    "parallelism": {"type": "int", "default": 10},
    "image": {"type": "str", "default": DEFAULT_IMAGE},
    "default_namespace": {"type": "str", "default": "default"},
    "argocd_namespace": {"type": "str", "default": "argocd"},
    "task_timeout": {"type": "str"},
    "timeout": {"type": "int"},
}


@dataclass(frozen=True)
class Request:
    name: str
    src: list[str] = field(default_factory=list)
    template_ref: str = ""
    parameters: Object = field(default_factory=dict, repr=False)
    prune_policy: str = ""
    confirm_delete: list[str] = field(default_factory=list)
    retry: list[str] = field(default_factory=list)
    health_checks: list[Object] = field(default_factory=list)
    chart_repositories: list[Object] = field(default_factory=list, repr=False)
    overrides: list[Object] = field(default_factory=list, repr=False)
    adopt: bool = False
    parallelism: int = 10
    image: str = DEFAULT_IMAGE
    default_namespace: str = "default"
    argocd_namespace: str = "argocd"
    task_timeout: str = ""
    timeout: int | None = None

    def image_for(self, app: str) -> str:
        """Choose an App's image. The default runs as root, so one that needs the image's user gets the Platform's."""
        needs_user = re.search(r"runAsNonRoot\W+true", app, re.IGNORECASE) and "runAsUser" not in app
        return PLATFORM_IMAGE if needs_user and self.image == DEFAULT_IMAGE else self.image

    def override(self, task: str) -> Object:
        found = next((override for override in self.overrides if override["task"] == task), {})
        return {key: value for key, value in found.items() if value is not None}


def stack_request(options: Mapping[str, Any]) -> Request:
    """Build and check a request from options that have passed STACK_OPTIONS. Any other option is ignored."""
    given = {each.name: options[each.name] for each in fields(Request) if options.get(each.name) not in (None, "")}
    request = Request(**given)
    check_dns_label("name", request.name)
    check_dns_label("default_namespace", request.default_namespace)
    check_dns_label("argocd_namespace", request.argocd_namespace)
    if not 1 <= request.parallelism <= MOST_PARALLEL:
        raise Failure(f"parallelism is {request.parallelism}", f"write a number from 1 to {MOST_PARALLEL}.")
    if request.timeout is not None and request.timeout < 1:
        raise Failure(f"timeout is {request.timeout}", "write a number of seconds above 0.")
    if request.task_timeout:
        duration_seconds("task_timeout", request.task_timeout)
    for name in request.confirm_delete:
        check_reference(name)
    overridden = [override["task"] for override in request.overrides]
    for task in overridden:
        if overridden.count(task) > 1:
            raise Failure(f"overrides names task {task} twice", "merge the two entries.")
    return request
