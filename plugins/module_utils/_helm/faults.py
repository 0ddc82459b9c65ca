"""Internal: which of Helm's failures may pass. It retries none, and tells only in words what went wrong."""

from __future__ import annotations

import contextlib
import re
from typing import Callable

from .._core.errors import Failure

with contextlib.suppress(ImportError):
    import tenacity

_TRANSIENT = re.compile(
    # Go's HTTP client.
    r'\b(Get|Post|Put|Patch|Delete) "https?://[^"]*": (?!tls: |x509: )|connection refused|connection reset'
    r"|i/o timeout|TLS handshake timeout|unexpected EOF|error when reading response body|\b50[234] "
    # The API server, or client-go in its place.
    r"|too many requests|Internal error occurred|an error on the server|currently unable to handle|etcdserver:"
    r"|Timeout: request did not complete|unable to return a response in the time|not yet ready to handle"
    r"|failed calling webhook|the object has been modified",
    re.IGNORECASE,
)
# What Helm says of a transient fault whose cause it has dropped, but also of a lasting one.
_DOUBTFUL = re.compile(r"failed to delete release|release: not found|no matches for kind", re.IGNORECASE)
_TRIES_IN_DOUBT = 4


class HelmError(Failure):
    """Helm failed. Its `output` is all that tells why."""

    def __init__(self, action: str, output: str) -> None:
        super().__init__(f"{action}. Helm says: {output}")
        self.output = output


class Unrecorded(Failure):
    """Helm reported success, although its last write failed."""


def dropped_fields(log: str) -> list[str]:
    """Helm succeeds although the API server did not know them. With json: before it, it means a file of Helm's own."""
    return sorted(set(re.findall(r'(?<!json: )unknown field \\?"([^"\\]+)', log)))


def retrying(seconds: float, is_starting: Callable[[], bool] = lambda: False) -> tenacity.Retrying:
    doubts = []

    def may_pass(error: BaseException) -> bool:
        output = error.output if isinstance(error, HelmError) else ""
        if _TRANSIENT.search(output) or ("forbidden" in output and is_starting()):
            return True
        doubts.append(error)
        return bool(isinstance(error, Unrecorded) or _DOUBTFUL.search(output)) and len(doubts) < _TRIES_IN_DOUBT

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(may_pass),
        stop=tenacity.stop_after_delay(seconds),
        wait=tenacity.wait_exponential(multiplier=0.5, max=10),
        reraise=True,
    )
