"""A CSV file's rows and columns are all read, or the model stops."""

import gzip
from datetime import date

import pytest

ROWS = [(1, "Ann"), (2, "Bob")]


def load(project, content, query="FROM 'd.csv'"):
    project.model("o", query)
    project.write("d.csv", content)
    return project.run()["main.o"]


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("\ufeffid;name\r\n1;Ann\r\n2;Bob\r\n", ROWS),
        ("\n\nid\tname\n1\tAnn\n\n2\tBob", ROWS),
        ("name\nAnn\nBob Lee\n", [("Ann",), ("Bob Lee",)]),
        ('name\n"Lee, Ann"\n"Lee, Bob"\n', [("Lee, Ann",), ("Lee, Bob",)]),
        ("name,city\nAnn,Oslo\n", [("Ann", "Oslo")]),
        ("tags\na;b\nc\nd;e\nf\n", [("a;b",), ("c",), ("d;e",), ("f",)]),
        ("1,2\n3,4\n", [(1, 2), (3, 4)]),
        ('id,name\n1,"A\nB ""C"""\n', [(1, 'A\nB "C"')]),
        ('id,name\n1,5" nail\n', [(1, '5" nail')]),
        ("id,name\n#1,Ann\n#2,Eve\n3,Bob #4\n", [("#1", "Ann"), ("#2", "Eve"), ("3", "Bob #4")]),
        (",name\nx,Ann\n", [("x", "Ann")]),
        ("name,city,\nAnn,Oslo,\n", [("Ann", "Oslo")]),
        ("id,name,,\n1,Ann,,\n2,Bob,,\n", ROWS),
        ("id,name,\n1,Ann,\n2,Bob,x\n", [(1, "Ann", None), (2, "Bob", "x")]),
        (" id , name \n1,Ann\n2,Bob\n", ROWS),
        ("a;b\n1,5;2,5\n3,5;4,5\n", [(1.5, 2.5), (3.5, 4.5)]),
        ("id,name\n", []),
    ],
)
def test_a_clean_file_is_read_without_a_word(project, content, rows):
    line = load(project, content)
    assert (line["status"], line["notes"]) == ("ok", []), line["message"]
    assert project.sql("FROM o") == rows


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("id,name,amount\n1,Ann,10\n2,Bob,20\n3,Stone, Carl,30\n", ["line 4", "skip = 3"]),
        ("name\nAnn\nStone, Carl\n", ["line 3", "skip = 2"]),
        ("id,name,amount\n1,Ann,10\n3,Stone, Carl,30\n2,Bob,20\n", ["line 3", "one column", "delim"]),
        ("id,a,b\n1,2,3\n4,5\n6,7,8\n", ["line 3", "null_padding"]),
        ("id,name\n1,Ann\n#2\n3,Bob\n", ["fields"]),
        ("Sales report,,\n,,\nid,name,amount\n1,Ann,10\n", ["title", "skip = 2"]),
        ("```csv\nid,name\n1,Ann\n2,Bob\n```\n", ["one column"]),
        ("id,name\r\n1,Ann\n2,Bob\r\n", ["line end", "strict_mode"]),
        ("sep=;\nid;a\n1;10\n", ["title", "skip = 1"]),
        ("id,n\n1,'t Hooft\n2,the Smiths'\n3,x\n", ["apostrophe", "quote"]),
        ('id,name\n1,"Ann"\n2,"Bo', ["line 3", "not closed"]),
        ('id\tname\n1\t"Ann"\n2\t"Bob\n3\tEve\n', ["line 3", "not closed"]),
        ("id,name\n1,Åse\n".encode("latin-1"), ["not UTF-8", "encoding"]),
        ("id,name\n1,Åse\n".encode("utf-16"), ["encoding"]),
        ("id,name\n" + "1,Ann\n" * 30000 + "2,Lee, Bob\n", ["line 30002", "more fields"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_guess_that_would_lose_data_stops_the_model(project, content, words):
    line = load(project, content)
    assert line["status"] == "error"
    assert all(word in line["message"] for word in ["models/o.sql:1: d.csv", *words]), line["message"]


@pytest.mark.parametrize(
    ("content", "option", "rows"),
    [
        ("Sales,\n,\nid,name\n1,Ann\n2,Bob\n", "skip = 2", ROWS),
        ("id,name\n1,Ann\n# gone\n2,Bob\n", "comment := '#'", ROWS),
        ("id,name\n1,Ann\n3,Lee, Eve\n2,Bob\n", "sep = ',', ignore_errors = true", ROWS),
        ("id,name\n1,Ann\n3,Lee, Eve\n2,Bob\n", "store_rejects = true", ROWS),
        ("id,name\n1,Ann\n2\n", "delim = ',', null_padding = true", [(1, "Ann"), (2, None)]),
        ("id,name\r\n1,Ann\n2,Bob\r\n", "strict_mode = false", ROWS),
        ("id, name\n1, Ann\n2, Bob\n", "delim = ', '", ROWS),
        ("name\nAnn\nLee, Bob\n", r"delim = '\n'", [("Ann",), ("Lee, Bob",)]),
        ("id,name\n1,Åse\n".encode("latin-1"), "encoding = 'latin-1'", [(1, "Åse")]),
        ("id,name\n1,Åse\n".encode("utf-16"), "encoding = 'utf-16'", [(1, "Åse")]),
        ("id,name\n1,Ann\n2,Bob\n", "columns = {a: 'INT', b: 'TEXT'}", ROWS),
        ("id,v\n1,2.5\n", "auto_type_candidates = ['VARCHAR']", [("1", "2.5")]),
        ("id;v\n1,5;1.200\n", "types = {id: 'DECIMAL(9, 1)', v: 'TEXT'}", [(1.5, "1.200")]),
        ("id;v\n1;1.200\n", "types = {v: 'DOUBLE'}", [(1, 1.2)]),
        ("v\n13/01/2026\n", "types = {v: 'DATE'}", [(date(2026, 1, 13),)]),
        ("1,Ann\n2,Bob\n", "names = ['a', 'b'], types = ['INT']", ROWS),
        ("I d,Na me\n1,Ann\n2,Bob\n", "normalize_names = true", ROWS),
        ("id,n\n1,'t Hooft\n2,Smiths'\n", "quote = '\"'", [(1, "'t Hooft"), (2, "Smiths'")]),
        ('id,n\n1,"Ann"\n2,"Bo\n', "quote = ''", [(1, '"Ann"'), (2, '"Bo')]),
        (gzip.compress(b"id,name\n1,Ann\n2,Bob\n"), "compression = 'gzip'", ROWS),
    ],
    ids=lambda value: value if isinstance(value, str) and "=" in value else "",
)
def test_an_option_in_the_query_is_obeyed(project, content, option, rows):
    line = load(project, content, f"FROM read_csv('d.csv', {option})")
    assert (line["status"], line["notes"]) == ("ok", []), line["message"]
    assert project.sql("FROM o") == rows


def test_a_title_that_cannot_be_a_row_is_skipped_with_a_note(project):
    line = load(project, "Sales report\n\nid,name\n1,Ann\n2,Bob\n")
    assert project.sql("FROM o") == ROWS
    assert "skip = 2" in str(line["notes"])


@pytest.mark.parametrize("kind", ["table", "view"])
def test_rows_of_separators_alone_are_left_out_and_counted(project, kind):
    project.write("d.csv", "id,name\n1,Ann\n,\n,Eve\n,\n")
    project.model("o", "SELECT d.name, filename, ordinality FROM read_csv('d.csv') WITH ORDINALITY d", f"kind: {kind}")
    project.model("reader", "FROM o")
    assert "left out 2 rows of separators" in str(project.run()["main.o"]["notes"])
    assert project.sql("FROM reader") == [("Ann", "d.csv", 1), ("Eve", "d.csv", 2)]


def test_a_query_may_name_the_column_after_a_trailing_separator(project):
    load(project, "id,name,\n1,Ann,\n2,Bob,\n", "SELECT * EXCLUDE (column2) FROM 'd.csv'")
    assert project.sql("FROM o") == ROWS


def test_only_some_files_of_a_glob_may_have_a_trailing_separator(project):
    project.write("e.csv", "id,name\n2,Bob\n")
    load(project, "id,name,\n1,Ann,\n", "FROM '*.csv'")
    assert project.sql("FROM o") == ROWS


@pytest.mark.parametrize(("last", "label"), [("3,Total,3", None), (",Total,3", "Total"), ("TOTAL:,,3\n,,", "TOTAL:")])
def test_a_file_that_ends_in_a_totals_row_stops_the_model(project, last, label):
    line = load(project, "id,name,amount\n" + "1,Ann,1\n" * 3000 + f"{last}\n")
    assert line["status"] == ("error" if label else "ok")
    if label:
        condition = line["message"].partition("Leave it out with ")[2]
        assert load(project, (project.root / "d.csv").read_text(), f"FROM 'd.csv' {condition}")["rows"] == 3000


def test_a_label_of_totals_among_the_rows_gets_a_note(project):
    assert "totals row" in load(project, "name,amount\nAnn,1\nTotal,3\nBob,2\n")["notes"][0]


def test_a_quote_after_the_sample_is_a_quote(project):
    load(project, "id,name\n" + "1,Ann\n" * 30000 + '2,"Lee, Bob"\n')
    assert project.column("SELECT name FROM o WHERE id = 2") == ["Lee, Bob"]


def test_files_with_their_columns_in_another_order_keep_their_types(project):
    project.model("o", "FROM 'in/*.csv'")
    project.write("in/1.csv", "id,name,price\n1,a,1.50\n")
    project.write("in/2.csv", "name,price,id\nb,2.50,2\n")
    assert project.run()["main.o"]["notes"] == []
    assert project.sql("FROM o ORDER BY id") == [(1, "a", 1.5), (2, "b", 2.5)]


def test_quoted_values_do_not_hide_that_a_file_is_read_as_one_column(project):
    project.model("o", "FROM 'd.csv'")
    project.write("d.csv", 'start\nid,a,b\n1,x,"p, q"\n2,x,r\n3,x,"s, t"\n4,x,u\nend\n')
    assert "d.csv: line 2 has another number of fields" in project.run()["main.o"]["message"]


def test_a_first_line_of_years_is_read_as_a_row_with_a_note(project):
    assert "header = true" in load(project, "2024,2025\n10,20\n")["notes"][0]


def test_what_is_known_of_one_file_lasts_until_that_file_changes(project):
    project.write("e.csv", "id,name\n1,Ann\n2,Bob\n")
    load(project, "id,name\n3,Eve\n,\n", "FROM '*.csv'")
    project.write("f.csv", "id,name\n4,Li\n")
    line = project.run()["main.o"]
    assert (line["rows"], line["notes"]) == (4, ["d.csv: left out 1 row of separators alone"])
    assert load(project, "id,name\n3,Eve\n", "FROM '*.csv'")["notes"] == []


@pytest.mark.parametrize("header", ["id,name", '"id","name"', "\ufeffid,name"])
def test_a_row_that_repeats_the_header_stops_the_model(project, header):
    export = f"{header}\n" + "id,Ann\n" * 300
    assert load(project, export)["rows"] == 300
    assert "d.csv: a row repeats the header" in load(project, export * 2)["message"]


@pytest.mark.parametrize(
    "rest", ["types = {'id': 'INT'}, ignore_errors = true)", "header = false, names = ['id', 'name']) WHERE id <> 'id'"]
)
def test_a_repeated_header_that_the_query_leaves_out_stops_nothing(project, rest):
    assert load(project, "id,name\n1,Ann\nid,name\n2,Bob\n", f"FROM read_csv('d.csv', {rest}")["rows"] == 2
