"""Internal: reading a task's outputs from the cluster, and keeping the secret ones out of sight."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Collection, Iterable
from urllib.parse import unquote

from .._core.data import Object
from .._core.errors import Failure
from .._core.run import Run
from .._kube.client import Kube
from .._kube.objects import secret_data
from .go.jsonpath import JsonPath
from .health import Gate, TaskFailure

MOST_OUTPUT_BYTES = 64 * 1024


def check_source(kube: Kube | None, name: str, source: Object, namespaces: Collection[str] | None) -> None:
    """Refuse a source outside the namespaces that the Stack deploys to, so it cannot copy another team's Secret."""
    place = source.get("fromSecret") or source["fromResource"]
    if namespaces is not None and place["namespace"] not in namespaces:
        own = ", ".join(sorted(namespaces))
        message = f"output {name} reads namespace {place['namespace']}, but this Stack deploys only into {own}."
        raise TaskFailure("OutputNamespaceNotAllowed", message)
    kind = kube.kind(place["apiVersion"], place["kind"]) if kube and "kind" in place else None
    if kind and not kind.namespaced:
        message = f"output {name} reads a {kind.name}, which is cluster-scoped; copy the value to a ConfigMap."
        raise TaskFailure("OutputCaptureFailed", message)


def capture_gate(name: str, source: Object, captured: dict[str, str]) -> Gate:
    """Return a gate that opens once the output has a value, and then puts that value in `captured`."""
    place = source.get("fromResource") or {"apiVersion": "v1", "kind": "Secret", **source["fromSecret"]}

    def missing(items: list[Object]) -> str | None:
        try:
            value = _value(place, items[0]) if items else None
        except Failure as failure:
            raise TaskFailure("OutputCaptureFailed", f"output {name}: {failure}") from None
        if value is None:
            return f"no {place.get('key') or place['jsonPath']} for output {name}" if items else "not found"
        captured[name] = value
        return None

    return Gate(place["apiVersion"], place["kind"], place["namespace"], place["name"], missing)


def _value(place: Object, item: Object) -> str | None:
    try:
        data = secret_data(item).get(place["key"]) if "key" in place else None
        value = JsonPath(place["jsonPath"]).scalar(item) if "jsonPath" in place else data and data.decode()
    except UnicodeDecodeError:
        raise Failure(f"key {place['key']} is not UTF-8 text", "store it in base64.") from None
    if value and len(value.encode()) > MOST_OUTPUT_BYTES:
        raise Failure(f"the value is larger than {MOST_OUTPUT_BYTES >> 10} KiB", "pass on the object's name instead.")
    return None if value is None else value or ""


def conceal(run: Run, secrets: Iterable[str]) -> None:
    """Hide these secrets, and also the encoded forms in which templates and logs commonly carry them."""
    for secret in secrets:
        forms = [base64.b64encode(secret.encode()).decode(), json.dumps(secret)[1:-1], *secret.splitlines()]
        # Unquoted in YAML, it may be read as an alias, a tag or a collection, which is then shown without its marks.
        if secret.startswith(tuple("*&![{")):
            forms += [unquote(secret).strip("*&!"), *re.split(r"[][{},]", secret)]
        run.conceal(secret, *(form.strip() for form in forms if len(form.strip()) >= 8))
