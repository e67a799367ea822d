"""The files of a Parquet glob are read in types that keep the values of all."""

import duckdb
import pytest

from tests.sources.feeds import KEYED, write_parquet

pytestmark = pytest.mark.portable


@pytest.mark.parametrize(
    ("first", "second", "type_", "text"),
    [
        ("10", "19.99::DOUBLE", "DOUBLE", "19.99"),
        ("1.5", "1.255", "DECIMAL(4,3)", "1.255"),
        ("0.5::FLOAT", "16777217", "DOUBLE", "16777217.0"),
        ("0.5::DOUBLE", "9007199254740993", "VARCHAR", "9007199254740993"),
        ("1", "true", "VARCHAR", "true"),
        ("1", "DATE '2026-01-02'", "VARCHAR", "2026-01-02"),
        ("NULL::INT", "DATE '2026-01-02'", "DATE", "2026-01-02"),
        ("DATE '2026-01-02'", "TIMESTAMP '2026-01-02 10:30:00'", "TIMESTAMP", "2026-01-02 10:30:00"),
        ("{a: 1}", "{a: 1.5::DOUBLE, b: 2}", "STRUCT(a DOUBLE, b INTEGER)", "{'a': 1.5, 'b': 2}"),
        ("[1]", "[1.5::DOUBLE]", "DOUBLE[]", "[1.5]"),
    ],
)
def test_a_later_file_is_not_cast_to_the_type_of_the_first(project, first, second, type_, text):
    project.model("o", "FROM 'in/*.parquet'")
    write_parquet(project, "in/1.parquet", f"SELECT 1 AS id, {first} AS v")
    write_parquet(project, "in/2.parquet", f"SELECT {second} AS V, 2 AS id")
    line = project.run()["main.o"]
    assert project.sql("SELECT typeof(v), v::TEXT FROM o WHERE id = 2") == [(type_, text)]
    assert [note.startswith("in/2.parquet: v is") for note in line["notes"]] == [True] * (type_ == "VARCHAR")


def test_a_new_column_and_the_partitions_are_kept(project):
    project.model("o", "SELECT *, filename FROM 'in/*/*.parquet'", *KEYED)
    write_parquet(project, "in/year=2025/d.parquet", "SELECT 1 AS id")
    project.run()
    write_parquet(project, "in/year=2026/d.parquet", "SELECT 2 AS id, 5 AS vat")
    project.run()
    assert project.sql("SELECT vat, year, filename FROM o WHERE id = 2") == [(5, 2026, "in/year=2026/d.parquet")]


def test_a_column_of_nulls_keeps_the_stored_type(project):
    project.model("o", "FROM 'd.parquet'")
    for value in ["DATE '2026-01-02'", "NULL::INT"]:
        write_parquet(project, "d.parquet", f"SELECT {value} AS v")
        project.run()
    assert project.column("SELECT typeof(v) FROM o") == ["DATE"]


def test_a_damaged_file_is_named(project):
    project.model("o", "FROM 'in/*.parquet'")
    write_parquet(project, "in/1.parquet", "FROM range(1000)")
    project.write("in/2.parquet", "id\n" + "1\n" * 20)
    assert project.run()["main.o"]["message"].startswith("models/o.sql:1: in/2.parquet: ")


def test_a_decimal_that_duckdb_would_round_stops_unless_the_query_casts_it(project):
    write_parquet(project, "d.parquet", "SELECT 12345678901234567890123.45::DECIMAL(38, 2) AS v")
    precision_38, precision_39 = b"\x15\x4c", b"\x15\x4e"  # as the footer spells them
    project.write("d.parquet", (project.root / "d.parquet").read_bytes().replace(precision_38, precision_39))
    project.model("o", "FROM 'd.parquet'")
    project.model("cast", "SELECT v::DOUBLE AS v FROM 'd.parquet'")
    report = project.run()
    assert "d.parquet: v is a decimal of over 38 digits" in report["main.o"]["message"]
    assert report["main.cast"]["status"] == "ok"


@pytest.mark.skipif(duckdb.__version__.startswith("1."), reason="DuckDB 1.5 has no such type")
def test_nanoseconds_with_a_zone_have_windows_and_days_in_the_projects_zone(project):
    project.write("config/zone.sql", "SET TimeZone = 'America/New_York';")
    project.model("o", "FROM 'd.parquet'", *KEYED, "audit: row_count > 0 OVER LAST 1d OF t")
    row = "SELECT 1 AS id, '2026-01-02 02:00:00.123456789+00'::TIMESTAMPTZ_NS AS t"
    write_parquet(project, "d.parquet", f"{row}, 1 AS v")
    assert project.run().code == 0
    write_parquet(project, "d.parquet", f"{row}, 2 AS v")
    assert project.json("restate", "o", "2026-01-01")[0]["changed"] == 1
