"""The child process in which dbt stays loaded."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

from ondatra_tui.errors import UnavailableError
from ondatra_tui.project.files import PRIVATE_FOLDER
from ondatra_tui.redaction import redact

DBT_FOLDER = f"{PRIVATE_FOLDER}/dbt"  # what dbt writes for us goes here, so that the user's target/ is left alone
_NO_TRACKING = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}


class DbtError(UnavailableError):
    """Raised with dbt's own message when a call to it fails."""


def dbt_is_installed() -> bool:
    """Whether this Python has dbt and its DuckDB adapter. Neither is imported."""
    try:
        package = find_spec("dbt")
    except ImportError:
        return False
    folders = [Path(folder) for folder in (package and package.submodule_search_locations) or ()]
    return all(any((folder / part).is_dir() for folder in folders) for part in ("cli", "adapters/duckdb"))


@dataclass
class DbtProcess:
    """Calls the methods of `child.Dbt`, one at a time. The process starts when it is first needed."""

    root: Path  # its working directory
    project: Path  # the folder with the project's files, which may be those of another revision
    variables: str = ""  # dbt's --vars
    data_folder: Path | None = None  # where to look for a data file that `root` lacks
    environment: Mapping[str, str] = field(default_factory=dict)
    _process: subprocess.Popen[str] | None = field(default=None, init=False)
    _unread: int = field(default=0, init=False)  # the replies that nobody waits for

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def _started(self) -> subprocess.Popen[str]:
        if self._process and self.running:
            return self._process
        self.close()
        folder, self._unread = self.project / DBT_FOLDER, 0
        arguments = self.project, folder, self.variables, self.data_folder or ""
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with (folder / "output.log").open("w") as log:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", str(Path(__file__).with_name("child.py")), *map(str, arguments)],
                    cwd=self.root,
                    env={**os.environ, **self.environment, **_NO_TRACKING},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    text=True,
                    start_new_session=True,  # Ctrl+C is ours to handle
                )
        except OSError as error:
            raise UnavailableError(f"cannot start dbt: {error}") from None
        return self._process

    def send(self, method: str, *arguments: object) -> IO[str]:
        """Make a call without waiting for its answer, and return the stream of answers."""
        process = self._started()
        assert process.stdout
        with suppress(OSError):
            print(json.dumps([method, *arguments]), file=process.stdin, flush=True)
        self._unread += 1
        return process.stdout

    def call(self, method: str, *arguments: object) -> Any:
        answers = self.send(method, *arguments)
        unread, self._unread = self._unread, 0
        try:
            reply = json.loads([answers.readline() for _ in range(unread)][-1])
        except (OSError, ValueError):
            self.close()
            raise UnavailableError(f"dbt stopped before it answered; see {DBT_FOLDER}/output.log") from None
        if "error" in reply:
            raise DbtError(redact(reply["error"]))
        return reply["result"]

    def close(self) -> None:
        """End the process, even in the middle of a call. Safe to call from any thread."""
        process, self._process = self._process, None
        if process:
            process.kill()
            with suppress(OSError), process:  # this closes the pipes, and waits
                pass
