"""Internal: look again at the YAML that tenants' variables came from, for what Ansible's reading of it has lost."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml
from ansible import context

# No public interface tells where a value was written. Each use allows for a value without this tag.
from ansible._internal._datatag._tags import Origin
from ansible.errors import AnsibleError
from ansible.parsing.dataloader import DataLoader

from ..module_utils._state.spec import DEFAULTS
from ..module_utils._tenant.input.variables import AMOUNTS, PASSED_ON, PREFIX, SETTINGS

Keys = tuple[str, ...]
"""The keys that lead from the top of a file to a value."""


def as_written(loader: DataLoader, name: str, value: Any, *, is_amount: bool = False) -> Any:
    """Return the value with numbers as their original text where YAML changed the meaning, as from 0123 to 83."""
    if name.startswith(PREFIX) and name.removeprefix(PREFIX) in PASSED_ON:
        return value
    is_amount = is_amount or name.removeprefix(PREFIX) in AMOUNTS
    if isinstance(value, Mapping):
        return {key: as_written(loader, str(key), item, is_amount=is_amount) for key, item in value.items()}
    if isinstance(value, list):
        return [as_written(loader, "", item, is_amount=is_amount) for item in value]
    if isinstance(value, (int, float)) and (origin := Origin.get_tag(value)) and origin.col_num:
        for source in _sources(loader, origin.path):
            spelling = source.spellings.get((origin.line_num, origin.col_num, value))
            # An amount may well be 0x10, 1_000 or 0.50, but nobody means octal or base 60.
            if spelling and (not is_amount or re.match(r"[-+]?0[0-9_]+$|.*:", spelling)):
                return spelling
    return value


def is_same_place(value: object, other: object) -> bool:
    """Tell whether two values were written in one place, without decrypting either."""
    return bool(Origin.get_tag(value) == Origin.get_tag(other))


def lost_in_reading(loader: DataLoader, written: Mapping[str, Any], groups: Collection[str]) -> Iterator[str]:
    """Yield a complaint about each place where YAML has dropped something that was written for this host."""
    ours = [each for name, value in written.items() if str(name).startswith(PREFIX) for each in (name, value)]
    paths = {origin.path for origin in map(Origin.get_tag, ours) if origin and origin.col_num}
    if str(written.get("inventory_file")).endswith((".yml", ".yaml")):
        paths.add(written["inventory_file"])
    for path in sorted(paths, key=str):
        for source in _sources(loader, path):
            for keys, complaint in source.losses:
                if _concerns(keys, written.get("inventory_hostname"), groups):
                    yield f"In {path or 'the extra variables'}, {complaint}"


def _concerns(keys: Keys, host: object, groups: Collection[str]) -> bool:
    for index, key in enumerate(keys):
        if _is_ours(key):
            break
        if key == "hosts" and keys[index + 1 :]:
            return keys[index + 1] == host or "[" in keys[index + 1]
        if key == "vars" and index:
            return keys[index - 1] in (*groups, "all")
    return True


@dataclass
class _Source:
    lines: list[str]
    spellings: dict[tuple[Any, Any, float], str] = field(default_factory=dict)
    """The numbers that Python spells otherwise, by line, column and value."""
    losses: list[tuple[Keys, str]] = field(default_factory=list)
    _seen: set[int] = field(default_factory=set)

    def read(self, node: Any, keys: Keys) -> None:
        if id(node) in self._seen:
            return
        self._seen.add(id(node))
        if isinstance(node, yaml.MappingNode):
            self._check_keys(node, keys)
            for key, value in node.value:
                self.read(value, (*keys, str(key.value)))
        elif isinstance(node, yaml.SequenceNode):
            for item in node.value:
                self.read(item, keys)
        elif node and node.tag.endswith((":int", ":float")):
            number = yaml.constructor.SafeConstructor().construct_object(node)
            if str(number) != node.value:
                self.spellings[node.start_mark.line + 1, node.start_mark.column + 1, number] = node.value

    def _check_keys(self, node: Any, keys: Keys) -> None:
        earlier: dict[str, tuple[int, Any]] = {}
        previous = ""
        for key, value in node.value:
            name, line = str(key.value), key.start_mark.line + 1
            first_line, dropped = earlier.get(name, (0, value))
            if name != "<<" and dropped.value != value.value and (_is_ours(*keys, name) or _holds_ours(dropped)):
                fault = f"{name} is written twice, on lines {first_line} and {line}, and only the last counts"
                self.losses.append(((*keys, name), f"{fault}; keep one."))
            if node.flow_style and previous and _is_ours(*keys, previous) and self._has_no_colon(key, value):
                fault = f"a comma on line {line} cuts the value of {previous} short, as any comma in {{...}} does"
                self.losses.append(((*keys, previous), f"{fault}; write 1.5 for 1,5, and other text in quotes."))
            earlier[name], previous = (line, value), name

    def _has_no_colon(self, key: Any, value: Any) -> bool:
        after_key = self.lines[key.end_mark.line][key.end_mark.column :]
        return value.value == "" and value.tag.endswith(":null") and not after_key.lstrip().startswith(":")


def _is_ours(*keys: str) -> bool:
    """Tell whether a key is one of our variables, and not just a group whose name starts like them."""
    return any(key.startswith(PREFIX) and key.removeprefix(PREFIX) in (*DEFAULTS, *SETTINGS) for key in keys)


def _holds_ours(node: Any) -> bool:
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return any(_is_ours(str(key.value)) or _holds_ours(value) for key, value in pairs)


@functools.cache
def _sources(loader: DataLoader, path: str | None) -> list[_Source]:
    """Read a file or, without a path, the extra variables that are YAML on the command line."""
    sources = []
    # What Ansible did not read as YAML, or cannot read again, has nothing to tell.
    with contextlib.suppress(AnsibleError, OSError, yaml.YAMLError):
        inline = [each for each in context.CLIARGS.get("extra_vars", ()) if each.startswith("{")]
        for text in [loader.get_text_file_contents(path)] if path else inline:
            source = _Source(text.removeprefix("\ufeff").splitlines())
            source.read(yaml.compose(str(text), Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader)), ())
            sources.append(source)
    return sources
