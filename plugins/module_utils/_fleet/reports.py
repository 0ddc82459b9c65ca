"""Internal: what the playbooks' reports share: their folder, tables for the terminal, and JUnit."""

from __future__ import annotations

import csv
import io
import os
from collections.abc import Iterable
from pathlib import Path
from xml.etree import ElementTree

from .._core.errors import Failure
from .._core.files import replacing


def check_writable(folder: Path, variable: str) -> None:
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise unwritable(folder, variable)


def unwritable(folder: Path, variable: str, error: OSError | None = None) -> Failure:
    cause = f"cannot write in {folder}" + (f": {error.strerror}" if error else "")
    return Failure(cause, f"set {variable} to a folder that you can write to.")


def write_texts(folder: Path, texts: Iterable[tuple[str, str]], variable: str) -> list[str]:
    """Write each text under its name, and return the names. Each write is atomic, since a collector may be reading."""
    names = []
    try:
        for name, text in texts:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with replacing(folder / name, 0o666) as file:
                file.write(text.encode())
            names.append(name)
    except OSError as error:
        raise unwritable(folder, variable, error) from None
    return names


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """Render rows as CSV, with an apostrophe before any text that a spreadsheet would run as a formula."""

    def cell(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(cell, row) for row in rows)
    return text.getvalue()


def aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def junit_document(root: ElementTree.Element) -> str:
    """Add the totals to the root and to each of its suites, and return the XML."""
    for element in (root, *root):
        for total, tag in (("tests", "testcase"), ("failures", "failure"), ("skipped", "skipped"), ("errors", "error")):
            element.set(total, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'
