"""Internal: read values as people, surveys and INI files give them. Each reader accepts its own result again."""

from __future__ import annotations

import contextlib
import re
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Callable

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.module_utils.parsing.convert_bool import boolean

from ._data import Object, load_document
from ._errors import Failure, shown, suggestion

with contextlib.suppress(ImportError):
    import yaml

Reader = Callable[[str, Any], Any]
"""Takes the value's name, for messages, and the value."""

_LONGEST_TEXT = 256 * 1024


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def text(what: str, value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, (str, int)):
        raise Failure(f"{what} must be text, but YAML read it as a {type(value).__name__}; put it in quotes.")
    return str(value).strip()


def switch(what: str, value: object) -> bool:
    try:
        return bool(boolean(value.strip() if isinstance(value, str) else value))
    except TypeError:
        raise Failure(f"{what} is {value!r}; write true or false.") from None


def whole_number(what: str, value: object) -> int:
    found = re.fullmatch(r"([0-9]{1,9})(\.0+)?", str(value).strip())
    if not found:
        raise Failure(f"{what} is {value!r}; write a whole number, zero or more.")
    return int(found[1])


def one_of(*choices: str) -> Reader:
    def read(what: str, value: object) -> str:
        choice = str(value).strip().lower()
        if choice not in choices:
            nearest = suggestion(choice, choices, otherwise="")
            raise Failure(f"{what} is {shown(value)}; write one of {', '.join(choices)}. {nearest}".rstrip())
        return choice

    return read


def names(check: Callable[[str, str], str], separators: str = r"[,\s]+") -> Reader:
    """A list of names, each once; or one text that holds them."""

    def read(what: str, value: object) -> list[str]:
        if isinstance(value, str):
            value = _parsed(what, value) if value.lstrip().startswith(("[", "- ")) else re.split(separators, value)
        items = value if isinstance(value, list) else [value]
        return list(dict.fromkeys(check(what, text(what, item)) for item in items if not is_blank(item)))

    return read


def mapping(what: str, value: object) -> Object:
    value = _parsed(what, value) if isinstance(value, str) else value
    if not isinstance(value, Mapping):
        raise Failure(f"{what} must be a mapping, as in {{key: value}}.")
    return dict(value)


def options(spec: Object) -> Reader:
    """A mapping that follows an Ansible argument spec, with its defaults filled in."""

    def read(what: str, value: object) -> Object:
        given = {key: item for key, item in mapping(what, value).items() if item is not None}
        for key in given.keys() - spec.keys():
            raise Failure(f"{what} has no key {key}. {suggestion(str(key), spec)}")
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
    """PEM text, given as such or as a file's path."""
    if is_blank(value):
        return ""
    given = text(what, value)
    try:
        given = given if "-----BEGIN" in given else Path(given).expanduser().read_text(encoding="utf-8-sig")
        # Only the certificates, in case the file also holds a key.
        found = re.findall(r"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", given, re.DOTALL)
        pem = "".join(f"{line.strip()}\n" for block in found for line in block.splitlines())
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
    except (OSError, ValueError, TypeError):
        raise Failure(f"{what} is neither PEM certificates nor a readable file of them; correct it.") from None
    return pem


def seconds(what: str, value: object) -> int:
    if not (count := whole_number(what, value)):
        raise Failure(f"{what} is 0; write a number of seconds above 0.")
    return count


def _parsed(what: str, source: str) -> Any:
    if len(source) > _LONGEST_TEXT:
        raise Failure(f"{what} is over {_LONGEST_TEXT // 1024} KiB of text; shorten it.")
    try:
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(source)):
            raise Failure(f"{what} is text with a YAML alias, which could expand without bound; write the value out.")
        return load_document(source)
    except yaml.YAMLError as error:
        # The parser's own message would quote the text, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        raise Failure(
            f"{what} is not valid YAML or JSON{f' at line {mark.line + 1}' if mark else ''}; correct it."
        ) from None
