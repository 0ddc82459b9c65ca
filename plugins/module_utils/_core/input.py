"""Internal: read values as people, surveys and INI files give them. Each reader accepts its own result again."""

from __future__ import annotations

import contextlib
import json
import re
import ssl
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Callable

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.module_utils.parsing.convert_bool import boolean

from .data import TOO_DEEP, Object, load_document, yaml_events
from .directory_names import check_not_joined, check_not_split, holds_directory_name
from .errors import Failure, shown, suggestion
from .files import expand_home
from .names import check_dns_label, check_dns_name, checked_labels

with contextlib.suppress(ImportError):
    import yaml

Reader = Callable[[str, Any], Any]
"""A function that checks and converts a value. It takes the value's name, for messages, and the value."""

_LONGEST_TEXT = 256 * 1024


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def text(what: str, value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, (str, int)):
        raise Failure(f"{what} must be text, but YAML read it as a {type(value).__name__}", "put it in quotes.")
    return str(value).strip()


def verbatim(what: str, value: object) -> str:
    """Return text unchanged. Even a whole number is refused, since YAML reads 0644 as 420."""
    if not isinstance(value, str):
        raise Failure(f"{what} must be text, but YAML read it as a {type(value).__name__}", "put it in quotes.")
    return value


def as_given(_what: str, value: Any) -> Any:
    return value


def switch(what: str, value: object) -> bool:
    try:
        return bool(boolean(value.strip() if isinstance(value, str) else value))
    except TypeError:
        raise Failure(f"{what} is {shown(value)}", "write true or false.") from None


def whole_number(what: str, value: object) -> int:
    found = re.fullmatch(r"([0-9]{1,9})(\.0+)?", str(value).strip())
    if not found:
        raise Failure(f"{what} is {shown(value)}", "write a whole number, zero or more.")
    return int(found[1])


def one_of(*choices: str) -> Reader:
    def read(what: str, value: object) -> str:
        choice = str(value).strip().lower()
        if choice not in choices:
            nearest = suggestion(choice, choices, otherwise="")
            raise Failure(f"{what} is {shown(value)}", f"write one of {', '.join(choices)}. {nearest}")
        return choice

    return read


def texts(what: str, value: object, split: Callable[[str], list[str]]) -> list[str]:
    """Read the items of a list, of a YAML or JSON list in a text, or of a text that `split` takes apart."""
    if isinstance(value, str):
        _check_length(what, value)
        value = _parsed(what, value, as_written=True) if value.lstrip().startswith(("[", "- ")) else split(value)
    return [text(what, item) for item in (value if isinstance(value, list) else [value]) if not is_blank(item)]


def names(check: Callable[[str, str], str], separators: str = r"[,\s]+") -> Reader:
    """Make a reader for a list of names, or one text that holds them. It keeps each name once."""

    def read(what: str, value: object) -> list[str]:
        def split(line: str) -> list[str]:
            return [line] if holds_directory_name(what, line) else re.split(separators, line)

        found = texts(what, value, lambda lines: [name for line in lines.split("\n") for name in split(line)])
        check_not_split(what, found)
        for name in found:
            check_not_joined(what, name)
        return list(dict.fromkeys(check(what, name) for name in found))

    return read


def mapping(what: str, value: object, *, as_written: bool = False) -> Object:
    """Read a mapping, or a text that holds one. With `as_written`, a 0042 in that text stays 0042."""
    value = _parsed(what, value, as_written=as_written) if isinstance(value, str) else value
    if not isinstance(value, Mapping):
        raise Failure(f"{what} must be a mapping, as in {{key: value}}.")
    return dict(value)


def check_keys(what: str, given: Iterable[Any], known: Collection[str]) -> None:
    for key in given:
        if key not in known:
            raise Failure(f"{what} has no key {key}.", suggestion(str(key), known))


def record(
    readers: Mapping[str, Reader], required: Collection[str] = (), *, complete: bool = False
) -> Callable[[str, Any], Object]:
    """Make a reader for a mapping that has a reader for each key. With `complete`, missing keys are read as None."""

    def read(what: str, value: object) -> Object:
        given = mapping(what, value)
        present = {key: item for key, item in given.items() if item is not None}
        check_keys(what, given if complete else present, readers)
        for key in required:
            if is_blank(given.get(key)) if complete else key not in present:
                raise Failure(f"{what} has no {key}", "add it.")
        return {key: readers[key](f"{what}.{key}", given.get(key)) for key in (readers if complete else present)}

    return read


def options(spec: Object) -> Reader:
    """Make a reader for a mapping that follows an Ansible argument spec. It fills in the spec's defaults."""

    def read(what: str, value: object) -> Object:
        value = _parsed(what, value, as_written=True) if isinstance(value, str) else value
        if not isinstance(value, Mapping):
            raise Failure(f"{what} must be a mapping, as in {{key: value}}.", f"Its keys are {', '.join(spec)}.")
        given = {key: item for key, item in value.items() if item is not None}
        check_keys(what, given, spec)
        for key, item in given.items():
            # Refuse these, since Ansible would convert them to text in Python's spelling, such as no to "False".
            if spec[key].get("type") == "str" and "choices" not in spec[key] and isinstance(item, (bool, list, dict)):
                text(f"{what}.{key}", item)
        checked = ArgumentSpecValidator(spec).validate(given)
        if checked.error_messages:
            raise Failure(f"{what}: {checked.error_messages[0].rstrip('.')}.")
        return dict(checked.validated_parameters)

    return read


def list_of(reader: Reader) -> Reader:
    def read(what: str, value: object) -> list[Any]:
        value = _parsed(what, value) if isinstance(value, str) else value
        items = value if isinstance(value, list) else [value]
        return [reader(f"{what}[{index}]", item) for index, item in enumerate(items)]

    return read


def certificates(what: str, value: object) -> str:
    """Read PEM certificates, given as text or as a file's path."""
    if is_blank(value):
        return ""
    given = text(what, value)
    try:
        given = given if "-----BEGIN" in given else expand_home(given).read_text(encoding="utf-8-sig")
        # Only the certificates, in case the file also holds a key.
        found = re.findall(r"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", given, re.DOTALL)
        pem = "".join(f"{line.strip()}\n" for block in found for line in block.splitlines())
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
    except (OSError, ValueError, TypeError):
        raise Failure(f"{what} is neither PEM certificates nor a readable file of them", "correct it.") from None
    return pem


def seconds(what: str, value: object) -> int:
    if not (count := whole_number(what, value)):
        raise Failure(f"{what} is 0", "write a number of seconds above 0.")
    return count


def check_no_template(what: str, value: object) -> None:
    """Refuse a Helm value that holds a template, for a place where the chart would pass it to tpl."""
    if "{{" in json.dumps(value, default=str):
        raise Failure(
            f"{what} holds {{{{, which the chart would run as a template that can read the cluster's Secrets",
            "write the final text instead.",
        )


def _check_length(what: str, source: str) -> None:
    if len(source) > _LONGEST_TEXT:
        raise Failure(f"{what} is over {_LONGEST_TEXT // 1024} KiB of text", "shorten it.")


def _parsed(what: str, source: str, *, as_written: bool = False) -> Any:
    _check_length(what, source)
    try:
        if any(isinstance(event, yaml.AliasEvent) for event in yaml_events(source)):
            raise Failure(f"{what} is text with a YAML alias, which could expand without bound", "write the value out.")
        return load_document(source, as_written=as_written)
    except (yaml.YAMLError, ValueError) as error:
        if getattr(error, "problem", None) == TOO_DEEP:
            raise Failure(f"{what} is text in which {TOO_DEEP}", "correct it.") from None
        # The parser's own message would quote the text, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        raise Failure(
            f"{what} is not valid YAML or JSON{f' at line {mark.line + 1}' if mark else ''}", "correct it."
        ) from None


def optional(reader: Reader, blank: Any = "") -> Reader:
    return lambda what, value: blank if is_blank(value) else reader(what, value)


def matching(pattern: str, example: str) -> Reader:
    def check(what: str, value: object) -> str:
        given = "" if value is None else text(what, value)
        if not re.fullmatch(pattern, given):
            raise Failure(f"{what} is {given[:80]!r}", f"write it like {example}.")
        return given

    return check


def dns_name(what: str, value: object) -> str:
    return check_dns_name(what, text(what, value))


def dns_label(what: str, value: object) -> str:
    return check_dns_label(what, text(what, value))


def labels(what: str, value: object) -> dict[str, str]:
    return checked_labels(what, optional(mapping, {})(what, value))
