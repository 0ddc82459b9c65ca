"""Internal: which of Helm's failures are transient. Helm retries none, and reports the cause only as text."""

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
# Helm prints these both for a permanent fault and for a transient one whose cause it has dropped.
_AMBIGUOUS = re.compile(r"failed to delete release|release: not found|no matches for kind", re.IGNORECASE)
_AMBIGUOUS_TRIES = 4


class HelmError(Failure):
    """Helm failed. Its `output` is all that tells why."""

    def __init__(self, action: str, output: str) -> None:
        super().__init__(f"{action}. Helm says: {output}")
        self.output = output


class Unrecorded(Failure):
    """Helm reported success, although its last write failed."""


def dropped_fields(log: str) -> list[str]:
    """List unknown fields that the API server dropped while Helm succeeded. Skip `json:` ones, from Helm's files."""
    return sorted(set(re.findall(r'(?<!json: )unknown field \\?"([^"\\]+)', log)))


def retrying(seconds: float, is_starting: Callable[[], bool] = lambda: False) -> tenacity.Retrying:
    unclear = []

    def should_retry(error: BaseException) -> bool:
        output = error.output if isinstance(error, HelmError) else ""
        if _TRANSIENT.search(output) or ("forbidden" in output and is_starting()):
            return True
        unclear.append(error)
        return bool(isinstance(error, Unrecorded) or _AMBIGUOUS.search(output)) and len(unclear) < _AMBIGUOUS_TRIES

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(should_retry),
        stop=tenacity.stop_after_delay(seconds),
        wait=tenacity.wait_exponential(multiplier=0.5, max=10),
        reraise=True,
    )
