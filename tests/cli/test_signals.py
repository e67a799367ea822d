"""A run that is told to stop cleans up after itself."""

import os
import signal
import subprocess
import time
from functools import partial

import pytest

from tests.harness import PATIENCE, count


def stopped(command, number, started):
    """Send the signal once the file `started` has text, and return the exit status and stderr."""
    heed = partial(signal.signal, number, signal.SIG_DFL)  # a shell's background job inherits an ignored SIGINT
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, preexec_fn=heed, **pipes) as process:
        deadline = time.monotonic() + PATIENCE
        while not (started.exists() and started.read_text()) and time.monotonic() < deadline:
            time.sleep(0.02)
        time.sleep(0.1)
        process.send_signal(number)
        try:
            said = process.communicate(timeout=PATIENCE)[1]
        finally:
            process.kill()
    return process.returncode, said


def test_ctrl_c_in_a_config_statement_gives_no_traceback(project):
    endless = "SELECT sum(hash(i)) FROM range(1000000000000) t(i)"
    project.write("config/a.sql", f"COPY (SELECT 1) TO 'started.csv'; {endless};")
    project.model("t", count(1))
    code, said = stopped(project.command("run"), signal.SIGINT, project.root / "started.csv")
    assert (code, said.partition(";")[0]) == (130, "error: interrupted")


def test_sigterm_ends_the_on_change_command_too(project, tmp_path):
    project.model("t", count(1), "audit: id > 5")
    command = project.command("run", "--on-change", "echo $$ > pid; exec sleep 25")
    assert stopped(command, signal.SIGTERM, tmp_path / "pid")[0] == -signal.SIGTERM
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)
