"""Internal: the token or client certificate that authenticates a request."""

from __future__ import annotations

import base64
import math
from dataclasses import dataclass, field
from pathlib import Path

from .._core.data import Object
from .._core.errors import Failure


@dataclass(frozen=True)
class Credential:
    token: str = field(default="", repr=False)
    scheme: str = "Bearer"
    certificate: bytes = b""
    key: bytes = field(default=b"", repr=False)
    expiry: float = math.inf
    """When to get a new one, in seconds since 1970."""


def file_or_data(entry: Object, key: str) -> bytes:
    """Return what a kubeconfig gives as a path under the key, or as base64 under KEY-data. Empty if it has neither."""
    try:
        if key in entry:
            return Path(entry[key]).read_bytes()
        return base64.b64decode("".join(entry.get(f"{key}-data", "").split()), validate=True)
    except OSError as error:
        raise Failure(f"cannot read the {key} {entry[key]}: {error.strerror}.", "Correct the path.") from None
    except ValueError:
        raise Failure(f"the kubeconfig's {key}-data is not base64", "correct it.") from None
