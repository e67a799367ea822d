"""What is over a limit is refused at once, and what is just under it costs no more than its size."""

import json
import os
import resource
import subprocess
import time

import pytest

from ondatra_tui.project.project import Loader

DEEP = 50_000
NESTED = {
    "brackets": "SELECT " + "(" * DEEP + "1" + ")" * DEEP,
    "unclosed": "SELECT " + "(" * DEEP,
    "subqueries": "FROM (" * 5000 + "SELECT 1" + ")" * 5000,
    "cases": "SELECT " + "CASE WHEN true THEN " * 5000 + "1" + " END" * 5000,
    "sum": "SELECT 1" + "+1" * DEEP,
    "shorter_sum": "SELECT 1" + "+1" * 3000,
}
LONG_LIST = "x IN (" + ", ".join(map(str, range(20_000))) + ")"


def capped(project, *args):
    """The exit code and output of a command that gets 10 s of CPU and 1.5 GB of address space for data."""
    with subprocess.Popen(
        project.command(*args), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        resource.prlimit(process.pid, resource.RLIMIT_CPU, (10, 10))
        resource.prlimit(process.pid, resource.RLIMIT_DATA, (1500 * 2**20,) * 2)
        output = process.stdout.read()
    return process.returncode, output


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_each_limit_is_named_under_a_cap_on_memory_and_time(project):
    project.write("config/threads.sql", "SET threads = 2")
    os.truncate(project.model("s.file", "SELECT 1"), 4 * 2**30)
    project.model("s.audit", "SELECT 1 AS x", f"audit: {LONG_LIST}")
    project.model("s.description", "SELECT 1 AS x", "description: " + "é" * 33_000)
    project.model("s.warning", "SELECT DATE '2026-01-01' AS x", f"warning: {LONG_LIST}")
    for name, query in NESTED.items():
        project.model(f"deep.{name}", query)
    code, output = capped(project, "run", "--json")
    lines = {line["model"]: line for line in map(json.loads, output.splitlines())}
    assert code == 1
    assert "8 MB" in lines["s.file"]["message"]
    assert all("64 KB" in lines[name]["message"] for name in ("s.audit", "s.description"))
    assert all("nested beyond" in lines[f"deep.{name}"]["message"] for name in NESTED)
    assert lines["s.warning"]["written"]
    assert "64 KB" in lines["s.warning"]["checks"][0]["message"]
    code, output = capped(project, "backtest", "s.warning", "--last", 10**9)
    assert code != 0
    assert "5,000" in output


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(lambda: f"-- {'remark ' * 100}\n" * 10_000 + "SELECT 1", id="7 MB of remarks"),
        pytest.param(lambda: "SELECT '" + "a -- b " * 1_000_000 + "'", id="7 MB string"),
        pytest.param(lambda: "VALUES " + ",\n".join(f"({n}, '{'x' * 340}')" for n in range(20_000)), id="7 MB of rows"),
        pytest.param(lambda: "SELECT x IN (" + "'a', " * 30_000 + "'b')", id="many strings"),
        pytest.param(lambda: f"FROM t WHERE {LONG_LIST}", id="long list"),
        pytest.param(lambda: "FROM t" + "".join(f", (PIVOT t ON k) p{n}" for n in range(300)), id="pivots"),
        pytest.param(lambda: f"-- @audit: {LONG_LIST[:60_000]}0)\nSELECT 1", id="60 KB list"),
        pytest.param(lambda: f"-- @audit: CHECK ({'x > 0 OR ' * 6500} y)\nSELECT 1", id="60 KB expression"),
        pytest.param(lambda: "-- @warning: x NOT NULL\n" * 10_000 + "SELECT 1", id="many checks"),
    ],
)
def test_a_large_legal_file_is_read_in_seconds(project, text):
    project.write("models/a.sql", text())
    start = time.process_time()
    assert Loader(project.root).load().models["main.a"].problem is None
    assert time.process_time() - start < 4
