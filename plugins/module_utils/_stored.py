"""Internal: the guard on what a run stores for later runs."""

from __future__ import annotations

from collections.abc import Mapping

from ._errors import Failure


def check_format(where: str, data: Mapping[str, object], known: object) -> None:
    """An older release must not read, and then overwrite, what a later one wrote."""
    if data.get("format") != known:
        raise Failure(
            f"{where} has format {data.get('format')}, and this release reads {known}; upgrade the collection."
        )
