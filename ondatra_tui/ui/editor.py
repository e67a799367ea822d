"""Opens a file at a line in the user's editor."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

from ondatra_tui.errors import RefusedError

_WINDOWS = os.name == "nt"
_ARGUMENTS = {
    "--goto {path}:{line}": {"code", "code-insiders", "codium", "cursor"},
    "{path}:{line}": {"hx", "helix", "subl", "zed"},
    "--line {line} {path}": {"idea", "pycharm", "datagrip", "kate"},
    "-n{line} {path}": {"notepad++"},
    "{path}": {"notepad"},
}


def editor_command(path: Path, line: int) -> list[str]:
    """The command that opens the file at that line in $VISUAL, $EDITOR or the system's own editor."""
    variable = "VISUAL" if os.environ.get("VISUAL") else "EDITOR"
    try:
        name, *options = _words(os.environ.get(variable, "")) or ["notepad" if _WINDOWS else "vi"]
    except ValueError as error:
        raise RefusedError(f"cannot read ${variable}: {error}") from None
    # The full path, because Windows starts `code.cmd` only under its whole name.
    if not (program := shutil.which(name)):
        raise RefusedError(f"there is no editor called {name}; set ${variable}")
    if Path(program).suffix.lower() in {".bat", ".cmd"} and set(str(path)) & set('&|<>^%!"'):
        raise RefusedError(f"{name} is a batch file, and would take part of {path} for a command")
    form = next((form for form, editors in _ARGUMENTS.items() if Path(name).stem.lower() in editors), "+{line} {path}")
    return [program, *options, *(argument.format(path=path, line=line) for argument in form.split())]


def _words(command: str) -> list[str]:
    if shutil.which(command):  # a path with spaces, and no quotes
        return [command]
    return shlex.split(command.replace("\\", "\\\\") if _WINDOWS else command)


def run_editor(command: list[str]) -> str | None:
    """Run the editor and return any error message. It does not raise, since the dashboard must be resumed first."""
    try:
        status = subprocess.run(command, check=False).returncode
    except OSError as error:
        return f"cannot start {command[0]}: {error.strerror}"
    return f"{command[0]} ended with status {status}" if status else None
