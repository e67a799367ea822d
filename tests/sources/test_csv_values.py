"""No value of a CSV file is changed by a guessed type."""

import pytest

KEYED = ("kind: append", "unique_key: id")


def deliver(project, content, path="d.csv"):
    project.write(path, content)
    return project.run()["main.o"]


@pytest.mark.parametrize(
    ("usual", "late", "stored"),
    [
        ("10", "-0.4", "-0.4"),
        ("10", "15e-1", "1.5"),
        ("10", "007", "007"),
        ("2026-01-02", "2026-01-02 10:30:00", "2026-01-02 10:30:00"),
    ],
)
def test_a_value_after_the_sample_is_kept_whole(project, usual, late, stored):
    project.model("o", "FROM 'd.csv'")
    deliver(project, "id,v\n" + f"1,{usual}\n" * 30000 + f"2,{late}\n")
    assert project.column("SELECT v::TEXT FROM o WHERE id = 2") == [stored]


def test_a_decimal_in_the_last_of_many_files_is_not_rounded(project):
    project.model("o", "FROM 'in/*.csv'")
    for n in range(15):
        project.write(f"in/{n:02}.csv", f"id,v\n{n},10\n")
    deliver(project, "id,v\n99,0.4\n", "in/99.csv")
    assert project.column("SELECT v FROM o WHERE id = 99") == [0.4]


def test_a_type_in_the_query_stands_beside_a_corrected_one(project):
    project.model("o", "FROM read_csv('d.csv', types = {a: 'INTEGER'})")
    deliver(project, "a,b\n" + "1,1\n" * 30000 + "2.2,2.2\n")
    assert project.sql("FROM o WHERE a = 2") == [(2, 2.2)]


@pytest.mark.parametrize(
    ("rows", "numbers"),
    [
        ("100;1 10,50;1", [100, 10.5]),
        ("1.200;1 1.200,5;1 -0,25;1", [1200, 1200.5, -0.25]),
        ("1.200;1 1.200.000;1", [1200, 1200000]),
        ("1.200;0,5 7;1", [1200, 7]),
        ("1,200;0,5", [1.2]),
        ("1.200;1 2.5;1", [1.2, 2.5]),
        ("1,200;1 2.5;1", [1200, 2.5]),
        ("0,125;1", [0.125]),
        ("10.100.100.100;0,5", ["10.100.100.100"]),
    ],
)
def test_other_values_settle_the_decimal_mark_of_a_file_with_semicolons(project, rows, numbers):
    project.model("o", "FROM 'd.csv'")
    deliver(project, "v;w\n" + rows.replace(" ", "\n"))
    assert project.column("SELECT v FROM o") == numbers


@pytest.mark.parametrize(("value", "number"), [("1.200", 1200), ("1,200", 1.2)])
def test_a_mark_that_nothing_settles_stops_the_model_in_any_row(project, value, number):
    project.model("o", "FROM 'd.csv'")
    message = deliver(project, "id;v\n" + "1;1\n" * 30000 + f"2;{value}\n")["message"]
    assert all(word in message for word in ("d.csv", " v,", value, "decimal_separator = ',', thousands = '.'"))
    project.model("o", "FROM read_csv('d.csv', decimal_separator = ',', thousands = '.')")
    assert project.run()["main.o"]["notes"] == []
    assert project.column("SELECT max(v) FROM o") == [number]


def test_an_earlier_delivery_settles_the_decimal_mark(project):
    project.model("o", "FROM 'd.csv'", *KEYED)
    deliver(project, "id;v\n1;10,50\n")
    deliver(project, "id;v\n2;1.200\n")
    assert project.column("SELECT v FROM o ORDER BY id") == [10.5, 1200]


def test_a_file_with_commas_has_decimal_points_whatever_its_neighbours_have(project):
    project.model("o", "FROM 'in/*.csv'")
    project.write("in/1.csv", "id,v\n1,1.200\n")
    deliver(project, "id;v\n2;1.200\n3;0,5\n", "in/2.csv")
    assert project.column("SELECT v FROM o ORDER BY id") == [1.2, 1200, 0.5]


def test_a_word_in_quarantine_does_not_keep_later_deliveries_from_being_converted(project):
    project.model("o", "FROM 'd.csv'", *KEYED, "quarantine: CHECK (try_cast(v AS DOUBLE) IS NOT NULL)")
    for row in ["1;1,5", "2;unknown", "3;2,5"]:
        deliver(project, f"id;v\n{row}\n")
    assert project.column("SELECT v FROM o ORDER BY id") == [1.5, 2.5]


def test_a_long_integer_keeps_its_digits(project):
    project.model("o", "FROM 'd.csv'")
    deliver(project, "id,v\n1,12345678901234567890123\n")
    assert project.column("SELECT v::TEXT FROM o") == ["12345678901234567890123"]


@pytest.mark.parametrize("query", ["FROM 'd.csv'", "SELECT id, country AS land, version AS v FROM 'd.csv'"])
def test_a_column_that_was_text_read_as_text(project, query):
    project.model("o", query, *KEYED)
    deliver(project, "id,country,version\n1,SE,1.2.3\n")
    deliver(project, "id,country,version\n2,NO,1.10\n")
    deliver(project, "id,country,version\n3,NO,2\n")
    deliver(project, "id,country,version\n4,NO,1.20\n")
    assert project.sql("FROM o WHERE id > 1 ORDER BY id") == [(2, "NO", "1.10"), (3, "NO", "2"), (4, "NO", "1.20")]


def test_a_rebuilt_table_keeps_its_text_until_an_edit(project):
    project.model("o", "FROM 'd.csv'")
    deliver(project, "country,code,amount\nSE,1.2.3,n/a\n")
    line = deliver(project, "country,code,amount\nNO,1.10,15\n")
    assert project.sql("FROM o") == [("NO", "1.10", 15)]
    assert "types = {'code': 'DOUBLE'}" in str(line["notes"])
    project.model("o", "SELECT country, code FROM 'd.csv'")
    project.run()
    assert project.sql("FROM o") == [("NO", 1.1)]


def test_a_rebuilt_table_that_another_program_dropped_is_built_again(project):
    project.model("o", "FROM 'd.csv'")
    deliver(project, "v\nx\n")
    project.sql("DROP TABLE o")
    assert deliver(project, "v\n1\n")["status"] == "ok"


def test_one_code_that_could_be_a_boolean_stays_text_in_a_first_delivery(project):
    project.model("o", "FROM 'd.csv'", *KEYED)
    deliver(project, "id,country,sex,paid\n1,NO,F,no\n2,NO,F,yes\n")
    deliver(project, "id,country,sex,paid\n3,SE,M,no\n")
    assert project.sql("FROM o ORDER BY id") == [(1, "NO", "F", False), (2, "NO", "F", True), (3, "SE", "M", False)]


@pytest.mark.parametrize(("number", "option"), [("10,50", "decimal_separator = ','"), ("1,234.50", "thousands = ','")])
def test_numbers_that_stay_text_get_a_note_with_the_option(project, number, option):
    project.model("o", "FROM 'd.csv'")
    assert option in deliver(project, f"id\tv\n1\t{number}\n")["notes"][0]
    project.model("o", f"FROM read_csv('d.csv', {option})")
    assert project.run()["main.o"]["notes"] == []
    assert project.column("SELECT v FROM o") in ([10.5], [1234.5])


@pytest.mark.parametrize(
    "values", [["1", "2", "3", "n/a"], ["1.5", "(2.5)"], ["1\xa0200,5"], [" Ann", " Bob"], ["Ann ", "Bob"]]
)
def test_text_that_was_probably_not_meant_gets_a_note_until_the_query_confirms_it(project, values):
    project.model("o", "FROM 'd.csv'")
    assert (
        "types = {'v': 'VARCHAR'}"
        in deliver(project, "id;v\n" + "".join(f"1;{value}\n" for value in values))["notes"][0]
    )
    project.model("o", "FROM read_csv('d.csv', types = {'v': 'VARCHAR'})")
    assert project.run()["main.o"]["notes"] == []


def test_a_held_model_keeps_the_notes_on_its_files(project):
    project.model("o", "FROM 'd.csv'", *KEYED)
    deliver(project, "id|v|paid\n1|2|true\n")
    line = deliver(project, "id|v|paid\n2|10,50|ja\n")
    assert line["status"] == "held"
    assert "decimal_separator" in line["notes"][0]
    assert "decimal_separator" in project.call("run").output


def test_a_null_key_names_its_file(project):
    project.model("o", "FROM 'in/*.csv'", *KEYED)
    project.write("in/1.csv", "id,v\n1,a\n,\n")
    line = deliver(project, "id,v\n2,b\n,c\n", "in/2.csv")
    assert line["message"].endswith("id=NULL, v=c. id is empty in in/2.csv")


def test_the_note_on_a_word_in_quarantine_does_not_say_that_its_column_stays_text(project):
    project.model("o", "FROM 'd.csv'", *KEYED, "quarantine: CHECK (try_cast(v AS INT) IS NOT NULL)")
    deliver(project, "id,v\n1,5\n")
    line = deliver(project, "id,v\n2,6\n3,7\n4,8\n5,unknown\n")
    assert line["notes"][0].startswith("d.csv: v is read as text")
    assert project.column("SELECT DISTINCT typeof(v) FROM o") == ["BIGINT"]


def test_the_note_on_a_stray_word_names_the_file_that_has_it(project):
    project.model("o", "FROM 'in/*.csv'")
    for name, value in enumerate(["1", "1.5", "pending"]):
        project.write(f"in/{name}.csv", f"id,v\n{name},{value}\n")
        notes = project.run("o", "--full-refresh")["main.o"]["notes"]
    assert notes[0].startswith("in/2.csv: v is read as text")
