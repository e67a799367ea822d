"""The order of day and month in a CSV file is settled, or the model stops."""

import shutil

import pytest


def deliver(p, content, path="d.csv"):
    p.write(path, content)
    return p.run()["main.o"]


def days(p):
    return p.column("SELECT sold::DATE::TEXT FROM o ORDER BY id")


@pytest.mark.parametrize(
    ("values", "last"),
    [
        (["03/30/2026", "04/01/2026"], "2026-04-01"),
        (["30/03/2026", "04/01/2026"], "2026-01-04"),
        (["04.01.2026"], "2026-01-04"),
        (["14.01.26"], "2026-01-14"),
        (["01/01/2026"], "2026-01-01"),
        (["2026/04/01"], "2026-04-01"),
        (["03/30/26", "04/01/26"], "2026-04-01"),
        (["13/01/2026 10:00:00", "04/01/2026 10:00:00"], "2026-01-04"),
        (["04/01/2026"] * 30000 + ["04/13/2026"], "2026-04-13"),
    ],
    ids=lambda value: value[0],
)
def test_dates_that_the_file_settles_are_read(p, values, last):
    p.model("o", "FROM 'd.csv'")
    line = deliver(p, "id,sold\n" + "".join(f"{n},{value}\n" for n, value in enumerate(values)))
    assert line["status"] == "ok", line["message"]
    assert days(p)[-1] == last


@pytest.mark.parametrize(
    ("value", "option"),
    [("04/01/2026", "dateformat"), ("04-01-26", "dateformat"), ("04/01/2026 10:00:00", "timestampformat")],
)
def test_dates_that_nothing_settles_stop_the_model(p, value, option):
    p.model("o", "FROM 'd.csv'")
    message = deliver(p, f"id,sold\n1,{value}\n")["message"]
    assert all(word in message for word in ("d.csv", "sold", value, option))


def test_another_column_settles_the_order(p):
    p.model("o", "FROM 'd.csv'")
    deliver(p, "id,sold,paid\n1,04/01/2026,04/30/2026\n")
    assert days(p) == ["2026-04-01"]


@pytest.mark.parametrize("query", ["FROM 'in/*.csv'", "FROM read_csv('in/*.csv', union_by_name = true)"])
def test_another_file_settles_the_order(p, query):
    p.model("o", query)
    p.write("in/a.csv", "id,sold\n1,04/01/2026\n2,04/02/2026\n")
    p.write("in/c.csv", "id,sold\n4,2026-05-06\n")
    deliver(p, "id,sold\n3,03/30/2026\n", "in/b.csv")
    assert days(p) == ["2026-04-01", "2026-04-02", "2026-03-30", "2026-05-06"]


def test_files_with_opposite_orders_stop_the_model(p):
    p.model("o", "FROM read_csv('in/*.csv', union_by_name = true)")
    p.write("in/a.csv", "id,sold\n1,30/03/2026\n")
    line = deliver(p, "id,sold\n2,03/30/2026\n", "in/b.csv")
    assert line["status"] == "error" and ".csv" in line["message"]


@pytest.mark.parametrize("kind", ["table", "append"])
def test_an_earlier_delivery_settles_the_order_even_without_the_private_folder(p, kind):
    p.model("o", "FROM 'd.csv'", f"kind: {kind}", *(["unique_key: id"] if kind == "append" else []))
    deliver(p, "id,sold\n1,03/30/2026\n")
    shutil.rmtree(p.root / ".ondatra")
    deliver(p, "id,sold\n2,04/01/2026\n")
    assert days(p)[-1] == "2026-04-01"


def test_dates_in_a_column_that_starts_empty_need_settling_too(p):
    p.model("o", "FROM 'd.csv'")
    assert "dateformat" in deliver(p, "id,sold\n" + "1,\n" * 500 + "2,04/01/2026\n")["message"]
