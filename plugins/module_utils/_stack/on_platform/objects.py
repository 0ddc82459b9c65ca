"""Internal: vCluster Platform's management API, and writing to it only on a difference."""

from __future__ import annotations

import contextlib
from typing import Any

from ..._core.data import Object, dig, merge
from ..._core.errors import Failure
from ..._core.names import OURS
from ..._core.quantity import duration_seconds
from ..._core.run import Run, Subject
from ..._kube.client import Kube
from ..._kube.conflicts import retry_conflicts
from ..._kube.kinds import Kind
from ..._kube.objects import annotations_of, is_ours, is_terminating, labels_of, name_of, namespace_of
from ..._systems.platform.project import API
from ..steps import discreet

INSTANCE = Kind(API, "StackInstance", "stackinstances")
APP_INSTANCE = Kind(API, "AppInstance", "appinstances")
TEMPLATE_RESOURCES = {
    name: Kind(API, name, f"{name.lower()}s", False) for name in ("App", "ArgoCDApplicationTemplate", "StackTemplate")
}


def ensure_object(kube: Kube, run: Run, kind: Kind, wanted: Object, *, adopt: bool, hide: bool = False) -> None:
    """Whole objects are sent, since the Platform merges a patch's tasks and parameters by their position."""
    name, namespace = name_of(wanted), namespace_of(wanted)
    subject = kind.subject(name, namespace)

    def attempt() -> None:
        live = kube.get(kind, name, namespace)
        if live and is_terminating(live):
            raise Failure(f"{subject} is being deleted", "wait until it is gone and run again.")
        # The Platform fills these in.
        spec = {**{k: v for k, v in dig(live, "spec", {}).items() if k in ("owner", "access")}, **wanted["spec"]}
        marks = {"labels": labels_of(wanted), "annotations": annotations_of(wanted)}
        held = {key: {each: dig(live, f"metadata.{key}", {}).get(each) for each in marks[key]} for key in marks}
        before, after = live and _canonical({"spec": live.get("spec"), **held}), _canonical({"spec": spec, **marks})
        if before == after:
            return
        if live:
            _check_replaceable(subject, live, spec, adopt)
        metadata = merge(dig(live, "metadata", {}), {**marks, "labels": {**marks["labels"], **OURS}})
        body = kind.new(name, namespace, metadata=metadata, spec=spec)
        if not run.check_mode:
            (kube.replace if live else kube.create)(kind, body)
        run.change(subject, *discreet(before, after, hide))

    retry_conflicts(attempt)


def _check_replaceable(subject: Subject, live: Object, spec: Object, adopt: bool) -> None:
    if not is_ours(live) and not adopt:
        raise Failure(f"{subject} exists, differs and is not ours", "rename yours, or set adopt: true to replace it.")
    for key in ("destination", "owner") if live["kind"] == INSTANCE.name else ():
        if _canonical(live["spec"].get(key)) != _canonical(spec.get(key)):
            raise Failure(f"the {key} of {subject} cannot change", "put it back, or remove the instance first.")


def _canonical(data: Any, key: str = "") -> Any:
    """As the Platform stores it: without empty fields, and with 10m the same as 10m0s."""
    if isinstance(data, dict):
        # Values for parameters are stored as they were sent.
        fields = {name: data[name] if key == "parameters" else _canonical(data[name], name) for name in data}
        return {name: value for name, value in fields.items() if key == "parameters" or _is_stored(key, name, value)}
    if isinstance(data, list):
        return [_canonical(item) for item in data]
    if key in ("timeout", "taskTimeout") and isinstance(data, str):
        with contextlib.suppress(Failure):
            return f"{duration_seconds(key, data):g}s"
    return data


def _is_stored(holder: str, name: str, value: Any) -> bool:
    """Go keeps an empty value in a field that is a pointer, where it means something else than none."""
    if value is False:
        return holder in ("securityContext", "podSecurityContext") or (holder, name) == ("automated", "enabled")
    return bool(value) or type(value) in (int, float) or (name, value) == ("automated", {})
