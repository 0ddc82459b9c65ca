"""Internal: what an App installs, and the values that it is given."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from .._core.data import Object, dig, merge, nest
from .._core.errors import Failure
from .._core.quantity import duration_seconds
from .documents import Document
from .fields import Fields
from .go.references import value_paths
from .go.switches import is_tested, treats_as_switch
from .parameters import NOT_KNOWN, Parameter, declared_parameters

_FIELDS = (
    "displayName description owner access clusters recommendedApp versions version manifests helm releaseName "
    "defaultNamespace readme icon config wait timeout parameters streamContainer"
)
_CHART_FIELDS = "name version repoURL username password usernameRef passwordRef insecureSkipTlsVerify"
_BASH_FIELDS = "script image clusterRole podSecurityContext securityContext"


@dataclass(frozen=True)
class App:
    """What an App installs, and how. Exactly one of chart, manifests and bash is set."""

    where: str
    release_name: str
    namespace: str
    wait: bool | None
    timeout: str
    parameters: list[Parameter]
    chart: Object
    manifests: str
    bash: Object
    values: str
    extra_values: str
    annotations: Object

    @property
    def seconds(self) -> float:
        return duration_seconds(f"{self.where}timeout", self.timeout) if self.timeout else 0


def read_app(spec: Fields) -> App:
    spec.only(_FIELDS, strict=False)
    config = spec.child("config").only("chart manifests bash values parameters annotations", strict=False)
    config = Fields(merge(_deprecated(spec), {k: v for k, v in config.data.items() if v}), config.where)
    kind = config.one_of("chart", "manifests", "bash")
    chart = config.child("chart").only(_CHART_FIELDS, strict=False)
    bash = config.child("bash").only(_BASH_FIELDS, strict=False)
    return App(
        where=spec.where,
        release_name=spec.text("releaseName"),
        namespace=spec.text("defaultNamespace"),
        wait=spec.switch("wait"),
        timeout=spec.text("timeout"),
        parameters=declared_parameters(spec),
        chart=_with_texts(chart, "name", "version repoURL username password") if kind == "chart" else {},
        manifests=config.text("manifests"),
        bash=_with_texts(bash, "script", "image clusterRole") if kind == "bash" else {},
        values=config.text("values"),
        extra_values=config.text("parameters"),
        annotations=config.child("annotations").data,
    )


def _with_texts(fields: Fields, required: str, optional: str) -> Object:
    return {**fields.data, **{key: fields.text(key, required=key == required) for key in [required, *optional.split()]}}


def _deprecated(spec: Fields) -> Object:
    helm = spec.child("helm")
    renamed = {"repoUrl": "repoURL", "insecure": "insecureSkipTlsVerify"}
    chart = {renamed.get(key, key): value for key, value in helm.data.items() if key != "values"}
    return {"chart": chart, "values": helm.text("values"), "manifests": spec.text("manifests")}


def referenced_app(document: Document, version: str) -> App:
    """Read an App at a version such as 1.2.3 or 1.x.x, or else the latest. One without versions is its own latest."""
    spec = Fields(document.body.get("spec"), f"{document}: spec.")
    versions = {each.text("version", required=True): each for each in spec.children("versions", "version")}
    if not versions and version in ("", "latest"):
        return read_app(spec)
    pattern = ".*" if version in ("", "latest") else re.sub(r"\b[xX]\b", r"\\d+", re.escape(version.lstrip("v")))
    matching = [each for each in versions if re.fullmatch(pattern, each.lstrip("v"))]
    if not matching:
        raise Failure(f"{document} has no version {version}", f"it has {', '.join(versions) or 'no versions'}.")
    return read_app(versions[max(matching, key=_precedence)])


def _precedence(version: str) -> tuple[list[int], bool, list[tuple[bool, int, str]]]:
    """Order versions as SemVer does: a release follows its prereleases, and rc.10 follows rc.9."""
    release, __, prerelease = version.partition("+")[0].partition("-")
    parts = [(False, int(part), "") if part.isdecimal() else (True, 0, part) for part in prerelease.split(".")]
    return [int(number) for number in re.findall(r"\d+", release)], not prerelease, parts


def app_values(declared: Sequence[Parameter], given: Object, templates: Sequence[str]) -> Object:
    """Return a task's parameters after applying the App's defaults and checks, which the Platform skips."""
    mentioned = {path for text in templates for path in value_paths(text)}
    values: Object = {}
    for parameter in declared:
        value = dig(given, parameter.variable)
        if value is None and not parameter.required and _stays_unset(parameter, templates):
            # Create the parent mapping, so that .Values.a.b is empty and not an error.
            values.update({parameter.variable.rpartition(".")[0]: {}} if "." in parameter.variable else {})
            continue
        if value == "" or isinstance(value, (dict, list)) or NOT_KNOWN in str(value):
            continue
        typed = parameter.value(value)
        if parameter.type == "boolean":
            takes_type = treats_as_switch(templates, parameter.variable)
        else:
            takes_type = parameter.type == "number" and parameter.variable not in mentioned
        values[parameter.variable] = typed if takes_type else parameter.default if value is None else value
    return merge(given, nest(values))


def _stays_unset(parameter: Parameter, templates: Sequence[str]) -> bool:
    """Say whether to leave a parameter unset: it has no default, or a false or 0 that as text would test true."""
    if not parameter.default or parameter.value(None):
        return not parameter.default
    is_typed = parameter.type == "boolean" and treats_as_switch(templates, parameter.variable)
    return not is_typed and is_tested(templates, parameter.variable)


def with_blanks_filled(declared: Sequence[Parameter], given: Object) -> Object:
    """Fill empty parameters with defaults, and omitted text with "", as the Platform does for an Argo CD template."""
    blank = [each for each in declared if dig(given, each.variable, "") == ""]
    is_text = {each.variable: each.type not in ("boolean", "number") and not each.required for each in blank}
    filled = {each.variable: each.default for each in blank if each.default or is_text[each.variable]}
    return merge(given, nest(filled))
