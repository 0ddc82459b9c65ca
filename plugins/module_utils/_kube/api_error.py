"""Internal: the failure of a request to a Kubernetes API server."""

from __future__ import annotations

from .._core.errors import Failure


class ApiError(Failure):
    """The API server refused a request, or could not be reached (status 0)."""

    def __init__(self, context: str, reason: str, fix: str, status: int, *, is_transient: bool) -> None:
        super().__init__(f"{context}: {reason}.", fix)
        self.reason = reason
        """The server's own words, or the network's."""
        self.status, self.is_transient = status, is_transient
        self.target = "the object"
        """The path of the object, where it is known."""
        self.is_conflict = status == 409
        """Whether another writer created, changed or deleted the object since it was read."""
        self.retry_after = 0
        self.follows_fault = False
        """Whether an earlier attempt failed. The server may have carried that one out all the same."""

    @property
    def is_untrusted(self) -> bool:
        """Say whether the server's certificate was refused, the only connection failure that is not transient."""
        return not self.status and not self.is_transient
