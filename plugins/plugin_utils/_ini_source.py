"""Internal: find the numbers that an INI inventory respells, since Ansible reads its values as Python."""

from __future__ import annotations

import ast
import contextlib
import functools
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from ansible._internal._datatag._tags import Origin
from ansible.errors import AnsibleError
from ansible.parsing.dataloader import DataLoader

from ..module_utils._tenant.input.variables import AMOUNTS, PASSED_ON, PREFIX
from ._feeding import feeding, our_names


def respelt_numbers(loader: DataLoader, written: Mapping[str, Any]) -> Iterator[str]:
    """Yield a complaint about each text value that Ansible changed by reading it as a number, like 1_000 to 1000."""
    fed = {**feeding(written), **{name: [name] for name in our_names(written)}}
    for name, targets in sorted(fed.items()):
        origin = Origin.get_tag(written[name])
        is_text = any(target.removeprefix(PREFIX) not in (*AMOUNTS, *PASSED_ON) for target in targets)
        # Only YAML's values have a column.
        if not is_text or not origin or origin.col_num or not origin.path or not origin.line_num:
            continue
        with contextlib.suppress(AnsibleError, IndexError, SyntaxError, ValueError):
            source, quotes = _value_in(_lines(loader, origin.path)[origin.line_num - 1], name)
            for node in ast.walk(ast.parse(source, mode="eval")):
                spelling = ast.get_source_segment(source, node)
                if isinstance(node, ast.Constant) and type(node.value) in (int, float) and spelling != str(node.value):
                    yield (
                        f"In {origin.path}, line {origin.line_num}, {name} has {spelling}, which Ansible reads as "
                        f"{node.value!r}; write {quotes}'{spelling}'{quotes}."
                    )


def _value_in(line: str, name: str) -> tuple[str, str]:
    """Return a variable's text, and the quotes that a host's line needs around those of Python."""
    key, __, value = line.partition("=")
    if key.strip() == name:
        return value.strip(), ""
    words = dict(word.partition("=")[::2] for word in shlex.split(line, comments=True))
    return words.get(name, ""), '"'


@functools.cache
def _lines(loader: DataLoader, path: str) -> list[str]:
    return list(loader.get_text_file_contents(path).splitlines())
