"""Errors that a query, a lock or a commit can raise."""

from ondatra_tui.errors import InputError, UnavailableError


class QueryFailed(InputError):
    """Raised when a DuckDB statement fails. `line` counts within the statement."""


class Busy(UnavailableError):
    """Raised when the store is unavailable now, but may be available later."""

    def __init__(self, message: str, holder: int | None = None) -> None:
        super().__init__(message)
        self.holder = holder


class MissingDatabase(UnavailableError):
    """Raised when a database that is only to be read does not exist."""


class Conflict(Exception):
    """Raised when another writer committed first, so that our transaction was rolled back."""


class RetryTransaction(Exception):
    """Raised to retry a transaction: a check's query aborted it (and is then skipped), or another writer won."""
