"""Internal: gv.cfg and opensm.conf, edited line by line so that all else stays as it is."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator


class ConfFile:
    """A file of `key value` lines, such as opensm.conf. The last of several lines for one key counts."""

    _SEPARATOR = " "
    _LINE = r"(?P<head>[ \t]*{key})(?P<gap>[ \t]+|(?=[#\r\n])|$)(?P<value>[^#\r\n]*?)(?P<tail>[ \t]*(#.*)?\r?\n?)"

    def __init__(self, text: str) -> None:
        self._lines = re.findall(r"[^\n]*\n|[^\n]+", text)
        self._newline = "\r\n" if "\r\n" in text else "\n"

    @property
    def text(self) -> str:
        return "".join(self._lines)

    def get(self, key: str, section: str = "") -> str | None:
        values = [found["value"].strip("\"'") for __, found in self._find(key, section)]
        return values[-1] if values else None

    def set(self, key: str, value: str, section: str = "") -> None:
        lines = list(self._find(key, section))
        for index, found in lines:
            self._lines[index] = f"{found['head']}{found['gap'] or self._SEPARATOR}{value}{found['tail']}"
        if not lines:
            self._insert(self._place_for(section), f"{key}{self._SEPARATOR}{value}")

    def means(self, value: str | None, wanted: str) -> bool:
        if wanted in ("TRUE", "FALSE"):
            # OpenSM reads anything but TRUE, in capitals, as false.
            return value is not None and (value == "TRUE") == (wanted == "TRUE")
        return (value or "").lower() == wanted if number(wanted) is None else number(value) == number(wanted)

    def _find(self, key: str, section: str) -> Iterator[tuple[int, re.Match[str]]]:
        pattern = re.compile(self._LINE.format(key=re.escape(key)))
        for index in self._indexes(section):
            if found := pattern.fullmatch(self._lines[index]):
                yield index, found

    def _indexes(self, section: str) -> list[int]:
        return list(range(len(self._lines)))

    def _place_for(self, section: str) -> int:
        return len(self._lines)

    def _insert(self, index: int, line: str) -> None:
        if index and not self._lines[index - 1].endswith("\n"):
            self._lines[index - 1] += self._newline
        self._lines.insert(index, line + self._newline)


class IniSettings(ConfFile):
    """A file of `key = value` lines in sections, such as gv.cfg. Without a section, a key is looked for in all."""

    _SEPARATOR = " = "
    _LINE = r"(?i)(?P<head>[ \t]*{key})(?P<gap>[ \t]*[=:][ \t]*)(?P<value>[^#;\r\n]*?)(?P<tail>[ \t]*([#;].*)?\r?\n?)"

    def _indexes(self, section: str) -> list[int]:
        indexes, current = [], ""
        for index, line in enumerate(self._lines):
            if header := re.match(r"[\ufeff \t]*\[([^]]*)\]", line):
                current = header[1].strip()
            if section in ("", current):
                indexes.append(index)
        return indexes

    def _place_for(self, section: str) -> int:
        if not self._indexes(section):
            self._insert(len(self._lines), f"[{section}]")
        # After the section's last setting: comments below that belong to the next section.
        return max(index for index in self._indexes(section) if self._lines[index].strip()[:1] not in "#;") + 1


def number(text: str | None) -> int | None:
    """Parse a number as C does (hexadecimal after 0x, octal after 0), or return None."""
    with contextlib.suppress(ValueError):
        if text and re.fullmatch(r"0[xX][0-9a-fA-F]{1,32}|[0-9]{1,32}", text):
            return int(text, 16 if text[:2].lower() == "0x" else 8 if text.startswith("0") else 10)
    return None
