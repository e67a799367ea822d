"""Setting shared rows aside first changes nothing in what a load does."""

import duckdb
import pytest

from ondatra_tui.write import kinds
from tests.harness import Project

KINDS = {
    "append by value": ("kind: append",),
    "append by cursor": ("kind: append", "incremental: day"),
    "append by key": ("kind: append", "unique_key: id"),
    "merge": ("kind: merge", "unique_key: id"),
    "partition": ("kind: partition", "group_key: shop"),
}
STORED = """SELECT i AS id, i // 10 AS day, CASE WHEN i % 7 = 0 THEN 'S' ELSE 's' END || i % 9 AS shop,
    nullif(i % 4, 0) / 3 AS amount, 'ORD-0000-LN-0002' AS ref FROM range(90) t(i)"""
SOURCES = {
    "the same": "FROM old",
    "more": "FROM old UNION ALL SELECT 90, 9, 's0', 1, ''",
    "a late row": "FROM old UNION ALL SELECT 90, 2, 'S4', NULL, NULL",
    "a row twice": "FROM old UNION ALL FROM old WHERE id = 5",
    "fewer": "FROM old WHERE id NOT IN (7, 33)",
    "a correction": "SELECT * REPLACE (if(id = 14, 9, amount) AS amount) FROM old",
    "another case": "SELECT * REPLACE (if(id = 3, upper(shop), shop) AS shop) FROM old",
    "the same hash": "SELECT * REPLACE (if(id = 3, 'ORD-0009-LN-0009', ref) AS ref) FROM old",
    "noise": "SELECT * REPLACE (if(id = 5, amount * (1 + 1e-15), amount) AS amount) FROM old",
    "all changed": "SELECT * REPLACE (id / 7 AS amount) FROM old",
}


def loaded(folder, directives, source):
    project = Project(folder)
    project.model("s.a", "SELECT * REPLACE (shop COLLATE NOCASE AS shop) FROM 'rows.parquet'", *directives)
    for query in ("FROM old", source):
        duckdb.execute(f"COPY (WITH old AS ({STORED}) {query}) TO '{folder}/rows.parquet'")
        line = project.run()["s.a"]
    told = {name: line.get(name) for name in ("status", "written", "rows", "message", "notes")}
    return told, project.sql("FROM s.a ORDER BY ALL")


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
@pytest.mark.parametrize("directives", KINDS.values(), ids=KINDS)
def test_a_large_load_ends_as_a_small_one_does(tmp_path, monkeypatch, directives, source):
    small = loaded(tmp_path / "small", directives, source)
    monkeypatch.setattr(kinds, "MANY_ROWS", 0)
    assert loaded(tmp_path / "large", directives, source) == small


@pytest.mark.file_only
def test_new_rows_are_appended_in_the_order_of_the_source(project):
    project.model("s.a", "FROM 'rows.parquet'", "kind: append", "incremental: id")
    for size in (200_000, 300_000):
        project.sql(f"COPY (FROM range({size}) t(id)) TO '{project.root}/rows.parquet'")
        project.run()
    assert project.column("FROM s.a") == list(range(300_000))
