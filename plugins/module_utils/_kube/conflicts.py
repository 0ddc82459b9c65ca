"""Internal: repeat a write that another writer got ahead of."""

from __future__ import annotations

import contextlib
from typing import Callable, TypeVar

from .._core.errors import Failure
from .._core.run import Deadline, Run
from .api_error import ApiError

with contextlib.suppress(ImportError):
    import tenacity

T = TypeVar("T")

RECOVERY_SECONDS = 120


def write_until_current(run: Run, what: str, attempt: Callable[[], bool]) -> None:
    """Repeat an attempt, which says whether it wrote, until one finds nothing to write. Its inputs may have changed."""
    deadline = Deadline(RECOVERY_SECONDS)
    while retry_conflicts(attempt) and not run.check_mode:
        if not deadline.remaining:
            raise Failure(f"{what} does not stay as it is written", "stop what edits it, or remove its finalizer.")


def retry_conflicts(attempt: Callable[[], T]) -> T:
    """Repeat a read, compare and write until no other writer gets in between."""
    # Nearly every first attempt works, and is cheaper than setting up the retries.
    try:
        return attempt()
    except ApiError as error:
        if not error.is_conflict:
            raise
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda error: isinstance(error, ApiError) and error.is_conflict),
        stop=tenacity.stop_after_delay(RECOVERY_SECONDS),
        wait=tenacity.wait_random_exponential(multiplier=0.02, max=1),
        reraise=True,
    )
    try:
        return retrying(attempt)
    except ApiError as error:
        if not error.is_conflict:
            raise
        raise Failure(
            f"for {RECOVERY_SECONDS} s, another writer always changed {error.target} first",
            "run again with fewer jobs at once, or stop what else edits that object.",
        ) from None
