"""A DuckDB file among processes: locks, kills, signals and disks. For more kills: ONDATRA_TEST_KILLS=200."""

import json
import os
import random
import resource
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, contextmanager

import pytest

from ondatra_tui.workspace.events import HistoryChanged, Waiting
from tests.engine.feeds import KEYLESS, Feed
from tests.harness import PATIENCE, count

pytestmark = pytest.mark.file_only

ENDLESS = "SELECT sum(hash(i)) AS x FROM range(1000000000000) t(i)"


def start(project, *args, **more):
    return subprocess.Popen(project.command(*args), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **more)


@contextmanager
def held_by_another_program(project, then="SELECT 1"):
    script = "import duckdb, sys; c = duckdb.connect(sys.argv[1]); print(flush=True); input(); c.execute(sys.argv[2])"
    command = [sys.executable, "-c", script, project.root / "ondatra.duckdb", then]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        try:
            yield holder
        finally:
            holder.communicate(b"\n")


def test_a_held_database_is_waited_for_and_then_its_holder_is_named(project):
    project.model("s.a", count(1))
    project.run()
    with held_by_another_program(project) as holder:
        started = time.monotonic()
        done = project.call("run", "--wait", "0.2")
    assert time.monotonic() - started >= 0.2
    assert done.exit_code == 2 and f"PID {holder.pid}" in done.stderr


def test_watch_waits_its_turn_and_sees_what_the_holder_wrote(project):
    project.sql("CREATE TABLE src AS FROM range(1)")
    project.model("s.a", count(1))
    project.model("s.copy", "FROM src")
    with project.watch() as watch:
        watch.event(lambda event: isinstance(event, HistoryChanged))
        with ExitStack() as held:
            with watch.between_turns:
                held.enter_context(held_by_another_program(project, then="INSERT INTO src VALUES (1)"))
            project.model("s.a", count(2))
            watch.event(lambda event: isinstance(event, Waiting))
        watch.until("s.a", rows=2)
        watch.until("s.copy", rows=2)


def test_concurrent_runs_and_a_watcher_load_a_delivery_once(project):
    feed = Feed(project, *KEYLESS)
    feed.load("ts,v 1,a")
    with project.watch() as watch:
        watch.until("s.e", rows=1)
        feed.put("ts,v 2,b 2,b")
        runs = [start(project, "run", "--json") for _ in range(3)]
        lines = [json.loads(run.communicate()[0]) for run in runs]
        watched = watch.until("s.e", rows=3)
    assert [line["rows"] for line in lines] == [3] * 3
    assert sum(line["written"] for line in lines) + watched.written == 1


def test_a_kill_leaves_each_table_old_or_new_and_the_next_run_neither_skips_nor_repeats(project):
    size, chance = 20_000, random.Random(7)
    project.model("raw.e", f"SELECT n, n * {size} + i AS id FROM 'n.csv', range({size}) t(i)")
    project.model("s.append", "FROM raw.e", "kind: append", "incremental: id")
    project.model("s.merge", f"SELECT n, id % {size} AS id FROM raw.e", "kind: merge", "unique_key: id")
    project.model("s.partition", "SELECT n, n % 2 AS day FROM raw.e", "kind: partition", "group_key: day")

    def deliveries_held(n):
        """Whether each table has delivery `n`. It has all of it, or none."""
        with project.connect() as connection:
            tables = ("raw.e", "s.append", "s.merge", "s.partition")
            found = [connection.execute(f"SELECT count(*), count_if(n = {n}) FROM {t}").fetchone() for t in tables]
        assert [total for total, _ in found] == [size, n * size + found[1][1], size, 2 * size]
        assert {new for _, new in found} <= {0, size}
        return tuple(new > 0 for _, new in found)

    for n in range(2):
        project.write("n.csv", f"n\n{n}\n")
        started = time.monotonic()
        start(project, "run").communicate()
        whole_run = time.monotonic() - started
    moments = Counter()
    for n in range(2, 2 + int(os.environ.get("ONDATRA_TEST_KILLS", 3))):
        project.write("n.csv", f"n\n{n}\n")
        with start(project, "run") as process:
            time.sleep(whole_run * chance.uniform(0.35, 1))
            process.kill()
        if n % 2:  # looking replays the log, which the next run has to manage by itself too
            moments[sum(deliveries_held(n))] += 1
        assert project.run().code == 0
        assert all(deliveries_held(n))
    print("tables written before the kill:", sorted(moments.items()))


@pytest.mark.parametrize(("command", "code"), [("run", 130), ("watch", 0)])
def test_ctrl_c_stops_a_long_query_and_leaves_the_table(project, command, code):
    project.model("s.slow", count(1))
    project.run()
    project.model("s.first", count(1))
    project.model("s.slow", f"{ENDLESS}, s.first")
    with start(project, command, "--json", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        try:
            process.stdout.readline()
            time.sleep(0.2)
            process.send_signal(signal.SIGINT)
            _, errors = process.communicate(timeout=PATIENCE)
        finally:
            process.kill()
    assert "Traceback" not in errors and process.returncode == code
    assert project.column("FROM s.slow") == [0]


@pytest.mark.parametrize("command", ["run", "watch"])
def test_a_closed_pipe_ends_the_command_quietly(project, command):
    project.model("s.a", count(1), "kind: append")
    with start(project, command, "--json") as process:
        process.stdout.close()
        try:
            process.wait(timeout=PATIENCE)
        finally:
            process.kill()
        assert process.stderr.read() == ""
    assert project.run()["s.a"]["rows"] == 1


def test_a_disk_that_fills_up_loses_no_row(project):
    feed = Feed(project, *KEYLESS, query="SELECT n AS ts, md5(i::TEXT) AS v FROM 'e.csv', LATERAL range(n) t(i)")
    feed.load("n 1")
    feed.put("n 200000")
    room = (project.root / "ondatra.duckdb").stat().st_size + 4096
    with start(project, "run", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))) as process:
        output, errors = process.communicate()
    assert process.returncode in {1, 2} and "Traceback" not in errors and "too large" in output + errors
    assert project.column("SELECT count(*) FROM s.e") == [1]
    assert feed.run()["rows"] == 200_001


def test_the_room_of_replaced_rows_is_taken_back(project):
    merge = "kind: merge", "unique_key: id"
    project.model("s.a", "SELECT i AS id, n FROM range(250000) t(i), 'n.csv' WHERE n = 0 OR i % 4 > 0", *merge)
    for n in range(3):
        project.write("n.csv", f"n\n{n}\n")
        assert project.run().written() == {"s.a"}
    (held,) = project.column("SELECT sum(count) FROM pragma_storage_info('s.a') WHERE column_path = '[0]'")
    assert held < 400_000  # 625,000 were written
