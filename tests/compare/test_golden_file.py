from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path

import duckdb
import pytest

from ondatra_tui.compare.golden import GoldenFile
from ondatra_tui.errors import InputError
from ondatra_tui.store.connection import Connection

ORDERS = {"id": "INTEGER", "Name": "VARCHAR", "total": "DECIMAL(9,2)", "day": "DATE"}
CLEAN = [(1, "Zoë, Ltd", Decimal("1234.50"), date(2024, 2, 1)), (2, None, Decimal("-0.25"), date(2024, 2, 13))]


@pytest.fixture
def cursor(tmp_path, monkeypatch):
    """Inside a write transaction, which has to outlive whatever the file holds."""
    monkeypatch.chdir(tmp_path)
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'UTC'; BEGIN; CREATE TABLE written AS SELECT 1")
        yield connection
        assert connection.execute("COMMIT; FROM written").fetchall() == [(1,)]


def load(cursor, content, columns):
    Path("g.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_as_expected(cursor, "g.csv", columns)


def load_as_expected(cursor, path, columns):
    table = GoldenFile(Connection(cursor), path, columns).load()
    cursor.execute(f"CREATE OR REPLACE TEMP TABLE expected AS FROM {table}").fetchall()
    return cursor.table("expected").columns


def values(cursor, kind, *cells):
    load(cursor, "x\n" + "\n".join(cells), {"x": kind})
    return [value for (value,) in cursor.execute("FROM expected").fetchall()]


@pytest.mark.parametrize(
    "content",
    [
        'id,Name,total,day\n1,"Zoë, Ltd",1234.50,2024-02-01\n2,,-0.25,2024-02-13',
        "\ufeffDAY;name;ID;Total\r\n01.02.2024;Zoë, Ltd;1;1.234,5\r\n13.02.2024;;2;-0,25\r\n\r\n",
        "sep=;\nid;name;total;day\n1;Zoë, Ltd;1 234,50;01/02/2024\n2;;−0,25;13/02/2024\n",
        "id\tname\ttotal\tday\r1\tZoë, Ltd\t1,234.5\t2/1/2024\r2\t\t-.25\t2/13/2024\r",
        "id | name     | total  | day\n1  | Zoë, Ltd | 1234.5 | 1 Feb 2024\n2  |          | -0.25  | Feb 13, 2024\n",
        'Total,,,\n,,,\nid,name,total,day,,\n1,"Zoë, Ltd",1234.5,2024/2/1,,\n,,,,,\n\n2,"",-0.25,20240213\n',
        '"id", "name", "total", "day"\n1.0, "Zoë, Ltd", 1.2345E3, 2024-02-01 00:00:00\n2, , -0.250, 2024-02-13\n',
        'id,name,total,day\r\n1,"Zoë, Ltd",1234.5,2024-02-01\n\n2,,-0.25,2024-02-13\r\n',
        ',id,name,total,day\n,1,"Zoë, Ltd",1234.50,2024-02-01,\n,2,,-0.25,2024-02-13,\n',
    ],
)
def test_a_file_gives_the_same_rows_however_it_was_saved(cursor, content):
    assert sorted(load(cursor, content, ORDERS)) == sorted(ORDERS)
    assert cursor.execute("SELECT id, name, total, day FROM expected").fetchall() == CLEAN


def test_only_the_named_columns_are_loaded_in_the_tables_spelling(cursor):
    assert load(cursor, "NAME,ID\n01234,1\n a ,2\n", ORDERS) == ["Name", "id"]
    assert cursor.execute("FROM expected").fetchall() == [("01234", 1), (" a ", 2)]


def test_a_header_alone_is_an_empty_table_of_the_right_types(cursor):
    load(cursor, "id,day\n", ORDERS)
    assert cursor.table("expected").types == ["INTEGER", "DATE"]
    assert cursor.table("expected").fetchall() == []


def test_names_and_cells_stay_text(cursor):
    name = "a\"; DROP TABLE written; --'"
    assert load(cursor, '"a""; DROP TABLE written; --\'"\r\n"it\'s\r\n""x"""\r\n', {name: "VARCHAR"}) == [name]
    assert cursor.execute("FROM expected").fetchall() == [('it\'s\n"x"',)]


@pytest.mark.parametrize(
    ("kind", "cells", "expected"),
    [
        ("DOUBLE", ["0,3", "1,234"], [0.3, 1.234]),
        ("DOUBLE", ["1.234", "2,5"], [1234, 2.5]),
        ("DOUBLE", ["1.234", "1e-3", "-Infinity"], [1.234, 0.001, float("-inf")]),
        ("BIGINT", ["1,234", "1,23,45,678", "1'000", "+7"], [1234, 12345678, 1000, 7]),
        ("HUGEINT", [f"{10**30 + 1}.0"], [10**30 + 1]),
        ("INTEGER", ["1", "", '""', "NULL", "\\N"], [1, None, None, None]),
        ("VARCHAR", ["NULL", "a,b;c"], ["NULL", "a,b;c"]),
        ("BOOLEAN", ["TRUE", "yes", "N", "0"], [True, True, False, False]),
        ("DATE", ["01.02.2024"], [date(2024, 2, 1)]),
        ("DATE", ["02/02/2024"], [date(2024, 2, 2)]),
        ("TIME", ["9:05", "9:05 pm"], [time(9, 5), time(21, 5)]),
        (
            "TIMESTAMP",
            ["2024-01-13T22:00:00Z", "2024-01-13 10:00:00 PM", "1/13/2024 22:00", "2024-01-14 00:00+02:00"],
            [datetime(2024, 1, 13, 22)] * 4,
        ),
        ("DOUBLE[]", ["[1,2.50]"], [[1.0, 2.5]]),
        ("STRUCT(a INTEGER)", ["{a: 1}"], [{"a": 1}]),
    ],
)
def test_cells_are_read_as_the_columns_type(cursor, kind, cells, expected):
    assert values(cursor, kind, *cells) == expected


def test_an_offset_gives_the_same_instant(cursor):
    load(cursor, "x\n2024-01-01T02:00+0200\n2024-01-01 0:00 UTC\n2024-01-01", {"x": "TIMESTAMP WITH TIME ZONE"})
    assert cursor.execute("SELECT x::VARCHAR FROM expected").fetchall() == [("2024-01-01 00:00:00+00",)] * 3


def test_another_column_settles_the_decimal_mark(cursor):
    load(cursor, "id;total\n1.234;0,5\n", ORDERS)
    assert cursor.execute("FROM expected").fetchall() == [(1234, Decimal("0.5"))]


@pytest.mark.parametrize(
    ("kind", "stored", "same", "different"),
    [
        ("INTEGER", "0", "0.0", "0.3"),
        ("INTEGER", "0", "0e0", "3e-1"),
        ("TINYINT", "127", "+127", "128"),
        ("HUGEINT", f"{10**37}", f"{10**37}.0", f"{10**37}.001"),
        ("DECIMAL(9,2)", "1.23", "1.230", "1.234"),
        ("DECIMAL(38,2)", "1.23", "1.230", "1.234"),
        ("DATE", "2024-01-01", "2024-01-01 00:00", "2024-01-01 00:01"),
        ("TIMESTAMP_S", "2024-01-01", "2024-01-01", "2024-01-01 00:00:00.1"),
        ("TIMESTAMP", "2024-01-01", "2024-01-01", "2024-01-01 00:00:00.0000001"),
        ("ENUM('a')", "a", "a", "b"),
    ],
)
def test_a_value_that_does_not_fit_differs_instead_of_being_rounded(cursor, kind, stored, same, different):
    values(cursor, kind, same, different)
    both = f"SELECT ?::{kind} AS x UNION ALL FROM expected"
    assert cursor.execute(f"SELECT count(*) FROM ({both}) GROUP BY x ORDER BY 1", [stored]).fetchall() == [(1,), (2,)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,totl\n1,2\n", "g.csv:1: the table has no column 'totl'; did you mean total?"),
        ("7;8\n", "g.csv:1: the table has no column '7'; the header must name"),
        ("id,ID\n", "g.csv:1: the header names id twice"),
        ("\n,,\n", "g.csv has no header"),
        ('id,name\n1,"a\nb"\n2\n', "g.csv:4: the row has fewer cells"),
        ("id,name\n1,a\n2,b,c\n", "g.csv:3: the row has a cell with no name"),
        ('id,name\n1,"a\n2,b\n', "g.csv:2: the row has fewer cells than the header, or a quote that is not closed"),
        ("Title\n\nid\n1\nabc\n", "g.csv:5: 'abc' in column id is not a number"),
        ("id\n0x10\n", "g.csv:2: '0x10' in column id is not a number"),
        ("id;total\n1;1.234\n", "g.csv:2: '1.234' in column total may have decimals or a thousands separator"),
        ('id,total\n1,"1,234"\n', "g.csv:2: '1,234' in column total may have decimals"),
        ("day\n01/01/2024\n01/02/2024\n", "g.csv:3: '01/02/2024' in column day may have the day or the month first"),
        ("day\n13/01/2024\n01/13/2024\n", "g.csv:2: '13/01/2024' in column day may have the day or the month first"),
        ("day\n01-02-24\n", "g.csv:2: '01-02-24' in column day is not a date like 2024-12-31"),
        ("day\n2024-02-30\n", "g.csv:2: '2024-02-30' in column day is not a date"),
        ("day\n2024-02-03 or so\n", "g.csv:2: '2024-02-03 or so' in column day is not a date"),
        ("tags\n[1.5]\n", "g.csv:2: '[1.5]' in column tags is not of type INTEGER[]"),
        ("name\nZoë\n".encode("cp1252"), "g.csv: line 2 is not UTF-8"),
        ("name\n".encode("utf-16-le"), "g.csv: the file is not UTF-8"),
    ],
)
def test_what_cannot_be_read_for_certain_is_refused_with_its_place(cursor, content, message):
    with pytest.raises(InputError) as refusal:
        load(cursor, content, ORDERS | {"tags": "INTEGER[]"})
    assert str(refusal.value).startswith(message)


@pytest.mark.parametrize("path", ["gone.csv", "gone.parquet"])
def test_a_missing_file_is_named(cursor, path):
    with pytest.raises(InputError, match=f"{path} cannot be read: No such file"):
        load_as_expected(cursor, path, ORDERS)


def test_parquet_is_read_by_the_same_rules(cursor):
    duckdb.sql("COPY (SELECT 1.234 AS TOTAL, 7::DOUBLE AS id, '' AS name) TO 'g[1].parquet'")
    assert load_as_expected(cursor, "g[1].parquet", ORDERS) == ["total", "id", "Name"]
    assert cursor.execute("FROM expected").fetchall() == [("1.234", 7, None)]


def test_damaged_parquet_is_refused(cursor):
    Path("g.parquet").write_text("id\n1\n" * 10)
    with pytest.raises(InputError, match=r"^g\.parquet: "):
        load_as_expected(cursor, "g.parquet", ORDERS)


def test_a_column_may_have_any_name(cursor):
    columns = {"part": "DATE", "number": "DOUBLE[]", "place": "INTEGER", "c0": "INTEGER", "cell": "TIME"}
    load(cursor, "part;number;place;c0;cell\n1 Feb 2024;[1.50];1.0;+2;9:05\n", columns)
    assert cursor.execute("FROM expected").fetchall() == [(date(2024, 2, 1), [1.5], 1, 2, time(9, 5))]
