"""Failures that a user can cause. Each carries a message that is fit to show as it is."""


class UserError(Exception):
    """Shown as one message, never as a traceback."""

    exit_code = 1


class Refused(UserError):
    """An action was understood, and declined."""


class Unusable(UserError):
    """Wrong usage, or a project, database or history that cannot be opened."""

    exit_code = 2


class Invalid(UserError):
    """A file, query or check cannot be read or measured. `line` counts from 1."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


class Cancelled(Exception):
    """The work under way was called off, and rolled back."""


OUT_OF_MEMORY = "out of memory; whatever was under way is rolled back. Free some, or raise the limit (`ulimit -v`)"
_NO_MEMORY_CAUSES = ("can't start new thread", "failed to map segment", "Out of Memory Error", "std::bad_alloc")


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether memory ran out. Threads, the dynamic loader and DuckDB each report that in their own way."""
    return isinstance(error, MemoryError) or any(cause in str(error) for cause in _NO_MEMORY_CAUSES)
