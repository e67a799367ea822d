"""Errors that a user can cause. Each has a message that can be shown as it is."""


class UserError(Exception):
    """The base of errors that are shown as one message, never as a traceback."""

    exit_code = 1


class RefusedError(UserError):
    """Raised when a valid request is declined."""


class UnavailableError(UserError):
    """Raised for wrong usage, or when a project, database or history cannot be opened."""

    exit_code = 2


class InputError(UserError):
    """Raised when a file, query or check cannot be parsed or measured. `line` counts from 1."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


class InternalError(UserError):
    """A bug of ours, reported as one message so that the dashboard can go on."""

    def __init__(self, cause: Exception) -> None:
        frame = cause.__traceback__
        while frame and frame.tb_next:
            frame = frame.tb_next
        place = f" in {frame.tb_frame.f_globals.get('__name__')}:{frame.tb_lineno}" if frame else ""
        super().__init__(f"internal error{place}: {type(cause).__name__}: {cause}")


class NullKey(InputError):
    """Raised when a key or the cursor is NULL in a row."""

    def __init__(self, message: str, column: str) -> None:
        super().__init__(message)
        self.column = column


class Cancelled(Exception):
    """Raised when running work was cancelled and rolled back."""


OUT_OF_MEMORY = "out of memory; whatever was under way is rolled back. Free some, or raise the limit (`ulimit -v`)"
_NO_MEMORY_CAUSES = ("can't start new thread", "failed to map segment", "Out of Memory Error", "std::bad_alloc")


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether memory ran out. Threads, the dynamic loader and DuckDB each report that in their own way."""
    return isinstance(error, MemoryError) or any(cause in str(error) for cause in _NO_MEMORY_CAUSES)


def as_user_error(error: Exception) -> UserError:
    if isinstance(error, UserError):
        return error
    return UnavailableError(OUT_OF_MEMORY) if is_out_of_memory(error) else InternalError(error)
