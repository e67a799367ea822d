"""What holds for the files of a glob in every format."""

import shutil

import duckdb
import pytest

from ondatra_tui.sources.csv import CsvReading
from ondatra_tui.sources.json import JsonReading
from ondatra_tui.sources.parquet import ParquetReading
from tests.sources.feeds import FORMATS, KEYED, MERGE, write_rows

pytestmark = pytest.mark.parametrize("suffix", FORMATS)


def deliver(project, path, *rows):
    write_rows(project, path, *rows)
    return project.run()["main.o"]


def test_a_file_is_examined_once(project, monkeypatch, suffix):
    reading = {"csv": CsvReading, "json": JsonReading, "parquet": ParquetReading}[suffix]
    examined, examine = [], reading.examine
    monkeypatch.setattr(reading, "examine", lambda self, paths: examined.extend(paths) or examine(self, paths))
    project.model("o", f"FROM 'in/*.{suffix}'")
    deliver(project, f"in/a.{suffix}", {"id": 1})
    project.model("o", f"SELECT id + 1 AS id FROM 'in/*.{suffix}'")
    project.run()
    assert deliver(project, f"in/b.{suffix}", {"id": 2})["rows"] == 2
    assert examined == [f"in/a.{suffix}", f"in/b.{suffix}"]


def test_what_one_file_held_is_forgotten_with_that_file(project, suffix):
    project.model("o", f"FROM 'in/*.{suffix}'")
    write_rows(project, f"in/a.{suffix}", {"v": 1})
    deliver(project, f"in/b.{suffix}", {"v": "pending"})
    deliver(project, f"in/b.{suffix}", {"v": 2})
    assert project.column("SELECT v FROM o") == [1, 2]


def test_a_word_in_a_late_file_is_held_and_shown(project, suffix):
    project.model("o", f"FROM 'in/*.{suffix}'", *KEYED)
    for n in range(33):
        write_rows(project, f"in/{n}.{suffix}", {"id": n, "g": 1})
    project.run()
    line = deliver(project, f"in/x.{suffix}", {"id": 99, "g": "web"})
    assert line["status"] == "held" and "web" in line["message"]


def test_a_folder_with_the_suffix_of_the_files_is_passed_over(project, suffix):
    project.model("o", f"FROM 'in/*.{suffix}'")
    (project.root / f"in/old.{suffix}").mkdir(parents=True)
    assert deliver(project, f"in/a.{suffix}", {"id": 1})["rows"] == 1


def test_a_merge_keeps_the_values_of_a_column_that_new_files_lack(project, suffix):
    query = f"FROM 'in/*.{suffix}' QUALIFY v = max(v) OVER (PARTITION BY id)"
    project.model("o", query, *MERGE, "warning: column_exists(amount)")
    deliver(project, f"in/1.{suffix}", {"id": 1, "v": 1, "amount": 10}, {"id": 2, "v": 1, "amount": 20})
    line = deliver(project, f"in/2.{suffix}", {"id": 1, "v": 2})
    assert line["notes"] == [f"the delivery lacks the column amount, which is not in in/2.{suffix}"]
    assert line["checks"][0]["status"] == "fail"
    line = deliver(project, f"in/3.{suffix}", {"id": 3, "v": 1, "amount": 30})
    assert (line["notes"], line["checks"][0]["status"]) == ([], "pass")
    assert project.sql("FROM o ORDER BY id") == [(1, 2, 10), (2, 1, 20), (3, 1, 30)]


def test_a_constraint_reads_a_lacking_column_as_null(project, suffix):
    project.model("o", f"FROM 'in/*.{suffix}'", *MERGE, "incremental: v", "constraint: amount NOT NULL")
    deliver(project, f"in/1.{suffix}", {"id": 1, "v": 1, "amount": 10})
    assert deliver(project, f"in/2.{suffix}", {"id": 1, "v": 2})["status"] == "failed"


def test_a_merge_that_renames_a_lacking_column_stops(project, suffix):
    project.model("o", f"SELECT id, amount AS total FROM 'in/*.{suffix}'", *MERGE)
    deliver(project, f"in/1.{suffix}", {"id": 1, "amount": 10})
    message = deliver(project, f"in/2.{suffix}", {"id": 2, "v": 2})["message"]
    assert all(word in message for word in (f"in/2.{suffix}", "amount", "union_by_name"))


def test_a_table_keeps_the_older_values_of_a_column_that_a_new_file_lacks(project, suffix):
    project.model("o", f"FROM 'in/*.{suffix}'", "warning: column_exists(amount)")
    deliver(project, f"in/1.{suffix}", {"id": 1, "amount": 10})
    line = deliver(project, f"in/2.{suffix}", {"id": 2})
    assert "lacks the column amount" in line["notes"][0] and line["checks"][0]["status"] == "fail"
    assert project.sql("FROM o") == [(1, 10), (2, None)]


def test_a_new_file_may_lack_a_column_that_has_been_null(project, suffix):
    project.model("o", f"FROM 'in/*.{suffix}'", *MERGE)
    deliver(project, f"in/1.{suffix}", {"id": 1, "coupon": "a"}, {"id": 2, "coupon": None})
    assert deliver(project, f"in/2.{suffix}", {"id": 3})["notes"] == []


@pytest.mark.parametrize(("selected", "rows"), [("*", None), ("*, filename", 2)])
@pytest.mark.parametrize("kind", [("kind: append", "incremental: n"), ("kind: partition", "group_key: n")])
def test_a_copy_stops_a_load_without_a_unique_key_unless_it_reads_the_filename(project, suffix, kind, selected, rows):
    project.model("o", f"SELECT {selected} FROM 'in/*.{suffix}'", *kind)
    deliver(project, f"in/a.{suffix}", {"n": 1, "v": 5})
    shutil.copy(project.root / f"in/a.{suffix}", project.root / f"in/a (1).{suffix}")
    line = project.run()["main.o"]
    assert project.column("SELECT count(*) FROM o") == [rows or 1]
    assert rows or f"in/a (1).{suffix} is a copy of in/a.{suffix}" in line["message"]


def test_empty_files_are_no_copies_and_change_nothing(project, suffix):
    project.model("o", f"FROM 'in/*.{suffix}'", "kind: append", "incremental: n")
    deliver(project, f"in/m.{suffix}", {"n": 1, "v": 5})
    for name in "abyz":
        project.write(f"in/{name}.{suffix}", {"csv": "n,v\n", "json": "[]"}.get(suffix, "") * (name in "az"))
    line = project.run()["main.o"]
    assert (line["status"], line["rows"], line["notes"]) == ("ok", 1, [])


@pytest.mark.parametrize(("directives", "rows"), [((), 0), (KEYED, 1)])
def test_an_empty_file_is_an_empty_delivery(project, suffix, directives, rows):
    project.model("o", f"SELECT id, v * 2 AS twice FROM 'd.{suffix}'", *directives)
    deliver(project, f"d.{suffix}", {"id": 1, "v": 10})
    for content in ["", {"csv": "id,v\n", "json": "[]\n"}.get(suffix, "")]:
        project.write(f"d.{suffix}", content)
        line = project.run()["main.o"]
        assert (line["status"], line["rows"]) == ("ok", rows)


@pytest.mark.skipif(duckdb.__version__.startswith("1."), reason="DuckDB 1.5 has no allow_empty")
@pytest.mark.parametrize(("directives", "rows"), [((), 0), (KEYED, 1)])
def test_no_file_is_an_empty_delivery_with_allow_empty(project, suffix, directives, rows):
    project.model("o", f"FROM read_{suffix}('in/*.{suffix}', allow_empty = true)", *directives)
    deliver(project, f"in/a.{suffix}", {"id": 1, "v": 10})
    (project.root / f"in/a.{suffix}").unlink()
    line = project.run()["main.o"]
    assert (line["status"], line["rows"], project.column("DESCRIBE o")) == ("ok", rows, ["id", "v"])
