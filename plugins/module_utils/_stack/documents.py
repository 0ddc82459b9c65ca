"""Internal: read Stack documents from users' files, within limits that bound the cost of a bad file."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._core.data import Object, dig
from .._core.errors import Failure, suggestion
from .._kube.objects import items_of
from .fields import is_near

with contextlib.suppress(ImportError):
    import yaml

API_VERSIONS = ("management.loft.sh/v1", "storage.loft.sh/v1")
KINDS = ("StackTemplate", "StackInstance", "App", "ArgoCDApplicationTemplate")
MOST_FILES = 2000
MOST_BYTES = 4 * 2**20
MOST_EXPANDED = 16 * 2**20
MOST_NODES = 500_000
MOST_DEPTH = 64
_TAG = "tag:yaml.org,2002:"


@dataclass(frozen=True)
class Document:
    body: Object
    origin: str = field(compare=False)
    distance: int = field(default=0, compare=False)
    """How far the file is from src: 0 if src names it, 1 if src names its folder, more in a subfolder."""

    @property
    def kind(self) -> str:
        return str(self.body["kind"])

    @property
    def name(self) -> str:
        return str(dig(self.body, "metadata.name", ""))

    def __str__(self) -> str:
        return f"{self.kind} {self.name} ({self.origin})"


def read_documents(sources: Sequence[str]) -> list[Document]:
    """Read the Stack documents in these files and folders. Other kinds are skipped."""
    files: dict[Path, int] = {}
    for source in sources:
        for path, distance in _files(Path(source)):
            files[path] = min(distance, files.get(path, distance))
            if len(files) > MOST_FILES:
                raise Failure(f"src holds more than {MOST_FILES} YAML files", "name the Stack's own folder.")
    return [
        Document(body, f"{path}, line {line}", distance)
        for path, distance in files.items()
        for data, line in _parse(path)
        for body in _stack_objects(data, f"{path}, line {line}")
    ]


def _files(source: Path) -> Iterator[tuple[Path, int]]:
    if source.is_file():
        yield source, 0
        return
    if not source.is_dir():
        raise Failure(f"src names {source.absolute()}, which is neither a file nor a folder", "correct the path.")
    for folder, subfolders, names in os.walk(source):
        # A chart's templates are not YAML until Helm has rendered them.
        subfolders[:] = sorted(n for n in subfolders if n[0] != "." and not Path(folder, n, "Chart.yaml").exists())
        for path in (Path(folder, name) for name in sorted(names) if name[0] != "."):
            if path.suffix.lower() in (".yaml", ".yml") and path.is_file():
                yield path, len(path.relative_to(source).parts)


def _parse(path: Path) -> Iterator[tuple[Any, int]]:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise Failure(
                f"{path} is larger than {MOST_BYTES >> 20} MiB", "split it, or move the manifests to a chart."
            )
        text = path.read_bytes()
        _check_size(path, text)
        loader = _loader()(text)
        while loader.check_node():
            node = loader.get_node()
            _prepare(path, node, set())
            yield loader.construct_document(node), node.start_mark.line + 1
    except OSError as error:
        raise Failure(f"cannot read {path}: {error.strerror}.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise Failure(f"{path}{yaml_fault(error)}") from None


def yaml_fault(error: Exception) -> str:
    """Describe the place and cause of a YAML error, without the quoted text, which may be secret."""
    mark, start = getattr(error, "problem_mark", None), getattr(error, "context_mark", None)
    if not isinstance(error, yaml.MarkedYAMLError) or not mark:
        return f" is not valid YAML: {getattr(error, 'reason', 'a value cannot be read')}; save it as UTF-8 text."
    cause = f"{error.problem} {error.context} from line {start.line + 1}" if start else error.problem
    place = f"line {mark.line + 1}, column {mark.column + 1}"
    return f", {place}, is not valid YAML: {cause}. Check the indentation, and quote any {{{{ }}}}."


def _check_size(path: Path, text: bytes) -> None:
    """Refuse YAML that is too deep or too large with its aliases expanded. Count events, before anything is built."""
    nodes = size = 0
    anchors: dict[str, tuple[int, int]] = {}
    opened: list[tuple[str, int, int]] = []
    for event in yaml.parse(text, Loader=_loader()):
        mark: Any = event.start_mark
        where = f"{path}, line {mark.line + 1}"
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, __, __ in opened):
                raise Failure(f"{where}: alias *{event.anchor} is inside its own anchor", "remove it.")
            more_nodes, more_size = anchors.get(event.anchor or "", (0, 0))
            nodes, size = nodes + more_nodes, size + more_size
        elif isinstance(event, yaml.ScalarEvent):
            nodes, size = nodes + 1, size + len(event.value)
            anchors[event.anchor or ""] = (1, len(event.value))
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor or "", nodes, size))
            nodes += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, nodes_before, size_before = opened.pop()
            anchors[anchor] = (nodes - nodes_before, size - size_before)
        if len(opened) > MOST_DEPTH:
            raise Failure(f"{where}: the YAML is nested more than {MOST_DEPTH} deep", "flatten it.")
        if nodes > MOST_NODES or size > MOST_EXPANDED:
            limit = f"{MOST_NODES} values or {MOST_EXPANDED >> 20} MiB"
            raise Failure(f"{where}: with its aliases expanded the file exceeds {limit}", "use fewer aliases.")


def _prepare(path: Path, node: Any, seen: set[int]) -> None:
    """Refuse duplicate keys, and keep as text what YAML would spoil, such as version 1.10 or the option off."""
    if id(node) in seen or isinstance(node, yaml.ScalarNode):
        return
    seen.add(id(node))
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _prepare(path, item, seen)
        return
    entries: Object = {}
    for key, value in node.value:
        where = f"{path}, line {key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode):
            raise Failure(f"{where}: a key is not text", "put quotes around a value that starts with {{.")
        if key.tag != f"{_TAG}merge":
            if key.value in entries:
                raise Failure(f"{where}: duplicate key {key.value!r}", "keep one of the two.")
            key.tag, entries[key.value] = f"{_TAG}str", value
        _prepare(path, value, seen)
    textual = ["defaultValue", "options"] if "variable" in entries else []
    textual += ["version", "targetRevision"] if entries.keys() & {"repoURL", "repoUrl"} else []
    for value in (entries[key] for key in textual if key in entries):
        for scalar in value.value if isinstance(value, yaml.SequenceNode) else [value]:
            if isinstance(scalar, yaml.ScalarNode) and scalar.tag != f"{_TAG}null":
                scalar.tag = f"{_TAG}str"
    if entries.keys() & {"templateRef", "template"} and "parameters" in entries:
        _keep_spelling(entries["parameters"])


def _keep_spelling(node: Any) -> None:
    """Keep a parameter's value such as 1.10, 0755 or 12:30 as text, since reading it as a number would respell it."""
    if isinstance(node, yaml.MappingNode):
        for __, value in node.value:
            _keep_spelling(value)
    elif node.tag in (f"{_TAG}int", f"{_TAG}float") and re.fullmatch(r"0\d+|\d+\.\d+0|[\d:]+:\d+", str(node.value)):
        node.tag = f"{_TAG}str"


@functools.cache
def _loader() -> Any:
    class Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
        pass

    # Only what JSON can hold reaches a cluster.
    for tag in ("timestamp", "value", "binary"):
        Loader.add_constructor(f"{_TAG}{tag}", Loader.construct_yaml_str)
    for tag in ("set", "omap", "pairs"):
        Loader.add_constructor(f"{_TAG}{tag}", Loader.construct_undefined)
    return Loader


def _stack_objects(data: Any, origin: str) -> Iterator[Object]:
    if not isinstance(data, dict):
        return
    kind, version = str(data.get("kind")), str(data.get("apiVersion"))
    if kind.endswith("List") and isinstance(data.get("items"), list):
        for item in items_of(data):
            yield from _stack_objects(item, origin)
    elif kind in KINDS and version in API_VERSIONS:
        if not isinstance(dig(data, "metadata.name"), str):
            raise Failure(f"{origin}: this {kind} has no metadata.name", "give it one.")
        yield data
    elif kind in KINDS and (kind != "App" or "loft" in version or "apiVersion" not in data):
        raise Failure(f"{origin}: this {kind} has apiVersion {version}.", suggestion(version, API_VERSIONS))
    elif version in API_VERSIONS and is_near(kind, KINDS, 0.85):
        raise Failure(f"{origin}: {kind} is not a known kind.", suggestion(kind, KINDS))
