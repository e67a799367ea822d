"""The order of day and month in a CSV file is settled, or the model stops."""

import shutil

import pytest


def deliver(project, content, path="d.csv"):
    project.write(path, content)
    return project.run()["main.o"]


def days(project):
    return project.column("SELECT sold::DATE::TEXT FROM o ORDER BY id")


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
def test_dates_that_the_file_settles_are_read(project, values, last):
    project.model("o", "FROM 'd.csv'")
    line = deliver(project, "id,sold\n" + "".join(f"{n},{value}\n" for n, value in enumerate(values)))
    assert line["status"] == "ok", line["message"]
    assert days(project)[-1] == last


@pytest.mark.parametrize(
    ("value", "option"),
    [("04/01/2026", "dateformat"), ("04-01-26", "dateformat"), ("04/01/2026 10:00:00", "timestampformat")],
)
def test_dates_that_nothing_settles_stop_the_model(project, value, option):
    project.model("o", "FROM 'd.csv'")
    message = deliver(project, f"id,sold\n1,{value}\n")["message"]
    assert all(word in message for word in ("d.csv", "sold", value, option))


def test_another_column_settles_the_order(project):
    project.model("o", "FROM 'd.csv'")
    deliver(project, "id,sold,paid\n1,04/01/2026,04/30/2026\n")
    assert days(project) == ["2026-04-01"]


@pytest.mark.parametrize("query", ["FROM 'in/*.csv'", "FROM read_csv('in/*.csv', union_by_name = true)"])
def test_another_file_settles_the_order(project, query):
    project.model("o", query)
    project.write("in/a.csv", "id,sold\n1,04/01/2026\n2,04/02/2026\n")
    project.write("in/c.csv", "id,sold\n4,2026-05-06\n")
    deliver(project, "id,sold\n3,03/30/2026\n", "in/b.csv")
    assert days(project) == ["2026-04-01", "2026-04-02", "2026-03-30", "2026-05-06"]


def test_files_with_opposite_orders_stop_the_model(project):
    project.model("o", "FROM read_csv('in/*.csv', union_by_name = true)")
    project.write("in/a.csv", "id,sold\n1,30/03/2026\n")
    line = deliver(project, "id,sold\n2,03/30/2026\n", "in/b.csv")
    assert line["status"] == "error" and ".csv" in line["message"]


@pytest.mark.parametrize("kind", ["table", "append"])
def test_an_earlier_delivery_settles_the_order_even_without_the_private_folder(project, kind):
    project.model("o", "FROM 'd.csv'", f"kind: {kind}", *(["unique_key: id"] if kind == "append" else []))
    deliver(project, "id,sold\n1,03/30/2026\n")
    shutil.rmtree(project.root / ".ondatra")
    deliver(project, "id,sold\n2,04/01/2026\n")
    assert days(project)[-1] == "2026-04-01"


def test_dates_in_a_column_that_starts_empty_need_settling_too(project):
    project.model("o", "FROM 'd.csv'")
    assert "dateformat" in deliver(project, "id,sold\n" + "1,\n" * 500 + "2,04/01/2026\n")["message"]


@pytest.mark.parametrize(
    ("value", "option"),
    [
        ("30 Mar 2026", "dateformat = '%d %b %Y'"),
        ('"March 30, 2026"', "dateformat = '%B %d, %Y'"),
        ("30-Mar-26", "dateformat = '%d-%b-%y'"),
        ("3/30/2026 14:05", "timestampformat = '%m/%d/%Y %H:%M'"),
    ],
)
def test_dates_that_stay_text_get_a_note_with_the_format(project, value, option):
    project.model("o", "FROM 'd.csv'")
    assert option in deliver(project, f"id,sold\n1,{value}\n")["notes"][0]
    project.model("o", f"FROM read_csv('d.csv', {option})")
    assert project.run()["main.o"]["notes"] == []
    assert days(project) == ["2026-03-30"]


def test_serial_numbers_get_a_note_in_a_column_named_like_a_date(project):
    project.model("o", "FROM 'd.csv'")
    (note,) = deliver(project, "salary,order_date\n46026,46026\n")["notes"]
    assert "order_date look like a spreadsheet's serial dates" in note


def test_a_column_may_have_its_own_order_and_iso_dates_beside_it(project):
    project.model("o", "FROM 'd.csv'")
    deliver(project, "id,sold,paid\n1,30/03/2026,03/30/2026\n2,2026-04-01,04/01/2026\n3,02/04/26,04/02/2026\n")
    assert days(project) == project.column("SELECT paid::TEXT FROM o") == ["2026-03-30", "2026-04-01", "2026-04-02"]


def test_a_day_that_does_not_exist_keeps_its_column_text(project):
    project.model("o", "FROM 'd.csv'")
    deliver(project, "id,sold\n" + "1,2024-02-29\n" * 300 + "2,2026-02-29\n")
    assert project.column("SELECT DISTINCT sold FROM o ORDER BY 1") == ["2024-02-29", "2026-02-29"]


def test_a_stop_shows_its_value_also_when_the_findings_are_cached(project):
    project.model("o", "FROM 'd.csv'")
    first = deliver(project, "id,sold\n1,04/01/2026\n")["message"]
    assert project.run()["main.o"]["message"] == first
    assert "04/01" not in "".join(path.read_text() for path in project.root.glob(".ondatra/files/*"))


def test_a_date_that_contradicts_the_format_in_the_query_is_not_read_in_another(project):
    project.model("o", "FROM read_csv('d.csv', dateformat = '%d/%m/%Y')")
    assert "sold is read as text" in deliver(project, "id,sold\n1,04/01/2026\n2,04/30/2026\n")["notes"][0]
