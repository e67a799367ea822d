"""Times commands on awkward tables and histories, at a usual size and at ten times that, as a Markdown table.

    python -m benchmarks.shapes
    python -m benchmarks.shapes wide marks --processor

Each figure is one whole command in a process of its own, start-up included.
"""

import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

from benchmarks.scale import compare_sizes, timed
from tests.ui.terminal import Terminal

START = datetime(2022, 1, 1, tzinfo=UTC)
CELLS = ("(i * {n}) % ({n} + 5)", "'v' || i % ({n} + 2)", "i / ({n} + 1)")
KEYS = {
    "text": "md5(i::VARCHAR) AS id",
    "composite": "'order-' || i // 7 AS id, i % 7 AS line",
    "nested": "md5(i::VARCHAR) AS id, {'tags': ['a', 'b' || i % 9], 'n': i} AS item, MAP {'k': i} AS extra",
}


def now(**since):
    return "--now", (START + timedelta(**since)).isoformat()


def wide(project, size):
    """columns of 3,000 rows"""
    cells = ", ".join(f"{CELLS[n % 3].format(n=n + 1)} AS c{n}" for n in range(size))
    query = f"SELECT {cells}, DATE '2022-01-01' + (i // 100)::INT AS day FROM range(3000) t(i)"
    checks = {
        "a passing check": ["c0 < 99"],
        "a failing check": ["c0 < 4"],
        "a windowed check on every column": ["COLUMNS(*) NULL_PERCENT < 1 OVER LAST 1d OF day"],
        "a distinct count of every column": ["COLUMNS(*) DISTINCT_COUNT > 0"],
        "a failing check on every tenth column": [f"c{n} = 0" for n in range(0, size, 30)],
    }
    for index, (title, texts) in enumerate(checks.items()):
        project.model(f"s.m{index}", query, *(f"warning: {text}" for text in texts))
        yield title, timed(project, "run", f"s.m{index}")
    yield "backtest", timed(project, "backtest", "s.m2")
    yield "suggest", timed(project, "suggest", "s.m0")


def checks(project, size):
    """checks on one model"""
    kinds = {"constraints": "constraint: x < {}", "windowed warnings that fail": "warning: x > {} OVER LAST 1h OF t"}
    for title, check in kinds.items():
        for count in (5, 6):
            hours(project, count, *(check.format(100 + n) for n in range(size)))
            seconds = timed(project, "run", *now(hours=count))
        yield f"a load under {title}", seconds
        hours(project, 4)
        timed(project, "run", "s.a", "--full-refresh")


def keys(project, size):
    """rows with long text"""
    for name, cells in KEYS.items():
        key = "id, line" if name == "composite" else "id"
        rest = f"repeat(md5(i::VARCHAR), 8) AS remark, DATE '2022-01-01' + (i * 100 // {size})::INT AS day"
        for title, rows in (("first load", size), ("all read again with 1% more", size + size // 100)):
            query = f"COPY (SELECT {cells}, {rest} FROM range({rows}) t(i)) TO '{project.root / name}.parquet'"
            project.sql(query)
            directives = "kind: merge", f"unique_key: {key}", "audit: row_count > 0 OVER LAST 1d OF day"
            project.model(f"s.{name}", f"FROM '{name}.parquet'", *directives)
            yield f"merge, {name} key, {title}", timed(project, "run", f"s.{name}")
        project.model(f"s.{name}_view", f"FROM s.{name}", "kind: view", f"audit: ({key}, day) UNIQUE")
        yield f"view, {name} key", timed(project, "run", f"s.{name}_view")
    yield "suggest", timed(project, "suggest", "s.nested")


def hours(project, count, *checks):
    """An append with ten rows in each of so many hours."""
    rows = f"SELECT i AS id, TIMESTAMP '2022-01-01' + to_minutes(6 * i) AS t, i % 17 AS x FROM range({count * 10}) t(i)"
    project.sql(f"COPY ({rows}) TO '{project.root}/in.parquet'")
    project.model("s.a", "FROM 'in.parquet'", "kind: append", "unique_key: id", *checks)


def hourly(project, size):
    """hourly windows"""
    checks = [f"warning: {check} OVER LAST 1h OF t" for check in ("row_count AS EXPECTED", "mean(x) < 99", "x >= 0")]
    for title, count in (("first run", size), ("one more hour", size + 1)):
        hours(project, count, *checks)
        yield title, timed(project, "run", *now(hours=count))
    yield "nothing to do", timed(project, "run", *now(hours=size + 1))
    yield "backtest", timed(project, "backtest", "s.a")
    yield "tune", timed(project, "tune", "s.a", "row_count")
    yield "restate a day", timed(project, "restate", "s.a", "2022-01-05", *now(hours=size + 1))


def marks(project, size):
    """failing hours"""
    check = "audit: row_count > 10 OVER LAST 1h OF t"
    hours(project, 1, check)
    timed(project, "run", "s.a", "--accept", "row_count", *now(hours=2))
    hours(project, size, check)
    yield "accepting them", timed(project, "run", "s.a", "--accept", "row_count", *now(hours=size + 1))
    hours(project, size + 1, check)
    yield "one more that fails", timed(project, "run", *now(hours=size + 2), code=1)
    yield "status", timed(project, "status", code=1)
    yield "incidents", timed(project, "incidents", "--all")
    yield "report", timed(project, "report", "--output", project.root / "report.html", *now(hours=size + 2))


def groups(project, size):
    """groups, with two EXPECTED checks over 120 days"""
    checks = [f"warning: {metric} AS EXPECTED OVER LAST 1d OF day BY store" for metric in ("row_count", "sum(x)")]
    project.model("s.a", "FROM 'in.parquet'", "kind: append", "incremental: day", *checks)
    for title, days in (("first run", 120), ("one more day", 121)):
        cells = "DATE '2022-01-01' + d::INT AS day, 'store ' || s AS store, 100 + hash(d, s) % 20 AS x"
        project.sql(f"COPY (SELECT {cells} FROM range({days}) a(d), range({size}) b(s)) TO '{project.root}/in.parquet'")
        yield title, timed(project, "run", *now(days=days))
    yield "tune", timed(project, "tune", "s.a", "sum")


def late_row(project, size):
    """models in a chain, and a late row in a failing window"""
    project.sql("CREATE TABLE src AS SELECT DATE '2022-01-01' + (i // 100)::INT AS day, 1 AS x FROM range(3000) t(i)")
    project.sql("UPDATE src SET x = 9 WHERE day = '2022-01-05'")
    for index in range(size):
        project.model(
            f"s.m{index}", f"FROM s.m{index - 1}" if index else "FROM src", "audit: max(x) < 5 OVER LAST 1d OF day"
        )
    timed(project, "run")
    project.sql("INSERT INTO src VALUES ('2022-01-05', 1)")
    yield "run --dry-run", timed(project, "run", "--dry-run")


def series(project, size):
    """points in one series"""
    project.model("s.a", "SELECT 100.25 AS x", "warning: mean(x) < 104")
    timed(project, "run")
    with closing(sqlite3.connect(project.root / ".ondatra/history.sqlite")) as history, history:
        moments = (START + timedelta(minutes=minute) for minute in range(size))
        history.executemany(
            "INSERT INTO measurements (series_id, at, epoch, value, observation) VALUES (1, ?, ?, ?, 1)",
            ((at.isoformat(), at.timestamp(), 95 + at.minute / 6) for at in moments),
        )
        history.execute("UPDATE series SET observations = observations + ?", [size])
    for command in (["tune", "s.a", "1"], ["history", "s.a", "1"], ["status"]):
        yield command[0], timed(project, *command)
    started = time.perf_counter()
    with Terminal(project.command("watch"), (120, 36)) as terminal:
        terminal.expect(" 100.25  20", timeout=300)
        yield "the dashboard, until its chart shows", time.perf_counter() - started


USUAL_SIZES = {
    wide: 60,
    checks: 100,
    keys: 200_000,
    hourly: 2628,
    marks: 2628,
    groups: 500,
    late_row: 8,
    series: 100_000,
}

if __name__ == "__main__":
    compare_sizes(__doc__, USUAL_SIZES)
