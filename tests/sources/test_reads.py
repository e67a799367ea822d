"""Every way in which a query reads files is examined."""

import gzip

import pytest

HASHES = "id,name\n#1,Ann\n#2,Eve\n3,Bob #4\n"  # unguarded, DuckDB takes two of these rows for comments


@pytest.mark.parametrize(
    "query",
    [
        "SELECT d.id FROM 'in/d.csv'",
        "SELECT t.id FROM \"in/d.csv\" t WHERE name IS DISTINCT FROM 'in/d.csv'",
        "SELECT t.id FROM range(1), t: 'in/d.csv'",
        "SELECT d.id, 'in/d.csv' FROM range(1) JOIN 'in/d.csv' ON true",
        "SELECT id, filename FROM 'in/*.csv'",
        "WITH t AS (FROM read_csv_auto(['in/d.csv'],\n  -- a comment\n  header => true)) FROM t",
        "FROM system.main.read_csv('in/d.csv', header) WITH ORDINALITY",
        "SELECT trim('i' FROM 'in/d.csv') AS t FROM 'in/d.csv'",
        "SELECT unnest(range(count)) AS n FROM (SUMMARIZE 'in/d.csv') WHERE column_name = 'id'",
        "TABLE 'in/d.csv'",
        "SELECT id FROM (PIVOT 'in/d.csv' ON name IN ('Ann') USING count(*))",
        "SELECT id FROM query_table('in/d.csv')",
        "SELECT read_csv.id FROM read_csv('in/' || 'd.csv')",
    ],
)
@pytest.mark.parametrize("kind", ["table", "view"])
def test_every_form_of_read_is_guarded(project, query, kind):
    project.write("in/d.csv", HASHES)
    project.model("o", query, f"kind: {kind}")
    project.model("reader", "FROM o")
    report = project.run()
    assert (report["main.o"]["rows"], report["main.reader"]["rows"]) == (3, 3), report


@pytest.mark.parametrize("query", ["FROM fixed()", "FROM passed('d.csv')"])
def test_a_macro_is_corrected_for_a_table_and_refused_for_a_view(project, query):
    project.write("d.csv", "id\nx\n")
    project.write("config/a.sql", "CREATE MACRO fixed() AS TABLE FROM 'd.csv';")
    project.write("config/b.sql", "CREATE MACRO passed(f) AS TABLE FROM read_csv(f);")
    project.model("t", query)
    project.model("v", query, "kind: view")
    assert project.run().code == 0
    project.write("d.csv", HASHES)
    report = project.run()
    assert report["main.t"]["rows"] == 3
    assert "comment = ''" in report["main.v"]["message"]


def test_a_file_on_the_search_path_is_guarded(project):
    project.write("in/d.csv", HASHES)
    project.write("config/path.sql", "SET file_search_path = 'in';")
    project.model("o", "FROM 'd.csv'")
    assert project.run()["main.o"]["rows"] == 3


def test_packed_files_in_hive_partitions_are_guarded(project):
    for year in (2025, 2026):
        project.write(f"in/year={year}/d[1].csv.gz", gzip.compress(HASHES.encode()))
    project.model("o", "FROM 'in/*/*.csv.gz'")
    project.run()
    assert project.sql("SELECT year, count(*) FROM o GROUP BY 1 ORDER BY 1") == [(2025, 3), (2026, 3)]


def test_an_error_below_a_rewritten_call_keeps_its_line(project):
    project.write("d.csv", HASHES)
    project.model("o", "FROM read_csv(\n  'd.csv',\n  header = true\n)\nWHERE nothing")
    assert project.run()["main.o"]["message"].startswith("models/o.sql:5:")


def test_files_of_one_glob_may_differ_in_layout_and_gain_columns(project):
    project.write("in/a.csv", "id,v\n1,10\n")
    project.write("in/b.csv", "v;id\n20;2\n")
    project.write("in/c.csv", "id,v,vat\n3,30,6\n")
    project.model("o", "FROM 'in/*.csv'")
    project.run()
    assert project.sql("FROM o ORDER BY id") == [(1, 10, None), (2, 20, None), (3, 30, 6)]


@pytest.mark.parametrize(("directives", "rows"), [((), 0), (("kind: append", "unique_key: id"), 1)])
def test_a_zero_byte_file_is_an_empty_delivery(project, directives, rows):
    project.model("o", "SELECT id, v * 2 AS twice FROM 'd.csv'", *directives)
    project.write("d.csv", "id,v\n1,10\n")
    project.run()
    project.write("d.csv", "")
    line = project.run()["main.o"]
    assert (line["status"], line["rows"]) == ("ok", rows)


def test_a_path_that_only_the_running_query_knows_gets_a_note(project):
    project.write("d.csv", "id\n1\n")
    project.write("config/m.sql", "CREATE MACRO named(stem) AS TABLE FROM read_csv(stem || '.csv');")
    project.model("o", "FROM named('d')")
    assert "not examined" in project.run()["main.o"]["notes"][0]


def test_files_that_share_a_title_may_differ_below_it(project):
    project.write("in/a.csv", "Sales\nid,v\n1,10\n2,20\n3,30\n4,40\n")
    project.write("in/b.csv", "Sales\nv,id\n50,5\n")
    project.model("o", "FROM 'in/*.csv'")
    project.run()
    assert project.column("SELECT v FROM o WHERE id = 5") == [50]


@pytest.mark.parametrize("header", ["id,v", "ID,v"])
def test_files_of_one_glob_may_be_saved_differently(project, header):
    for name, content in enumerate(["id,v\r\n1,a\r\n", "id,v\n2,b\n", "id,v\r3,c\r", f"\ufeff{header}\n4,d"]):
        project.write(f"in/{name}.csv", content)
    project.model("o", "FROM 'in/*.csv'")
    project.run()
    assert project.sql("FROM o ORDER BY id") == [(1, "a"), (2, "b"), (3, "c"), (4, "d")]


@pytest.mark.parametrize(
    ("content", "status"),
    [("id,name\n3,Bob\n", "pass"), ("id,name,\n3,T,\n4,F,\n", "pass"), (HASHES, "error"), ("id\n3\n4,5\n", "error")],
)
def test_a_check_is_an_error_if_its_file_would_be_misread(project, content, status):
    project.write("ids.csv", content)
    project.model("o", "SELECT '3' AS id", 'warning: id REFERENCES "ids.csv"(id)')
    (check,) = project.run()["main.o"]["checks"]
    assert check["status"] == status, check
    assert status == "pass" or "ids.csv: " in check["message"]


def test_a_path_without_quotes_is_examined_unless_a_table_has_its_name(project):
    project.write("d.csv", HASHES)
    project.write("e.csv", HASHES)
    project.model("o", "SELECT d.id FROM d.csv")
    project.model("e.csv", "SELECT 1 AS id")
    project.model("p", "FROM e.csv")
    report = project.run()
    assert (report["main.o"]["rows"], report["main.p"]["rows"]) == (3, 1)


def test_sql_reads_files_as_a_model_does(project):
    project.model("o", "SELECT 1")
    project.run()
    project.write("d.csv", "id;v\n1;10,50\n")
    project.write("d.json", '{"id": 89470000000000000011}')
    query = "SELECT v, j.id::TEXT AS id FROM 'd.csv', 'd.json' j"
    assert project.json("sql", query) == [{"v": 10.5, "id": "89470000000000000011"}]
    project.write("d.csv", "id;v\n1;1.200\n")
    assert "thousands" in project.call("sql", query).output


@pytest.mark.parametrize(("zone", "day"), [("UTC", "2026-03-02"), ("America/New_York", "2026-03-01")])
def test_a_cast_in_the_query_is_not_handed_to_the_reader(project, zone, day):
    project.write("config/1.sql", f"SET TimeZone = '{zone}';")
    project.write("d.csv", "t,qty\n2026-03-01T23:30:00-02:00,unknown\n")
    project.model("o", "SELECT t::DATE AS d, try_cast(qty AS INT) AS qty FROM 'd.csv'")
    project.run()
    assert project.sql("SELECT d::TEXT, qty FROM o") == [(day, None)]


@pytest.mark.parametrize(("path", "template"), [("d.csv", "v\n1.5\n%s\n"), ("d.json", '{"v": 1.5}\n{"v": %s}')])
def test_an_exponent_does_not_hide_digits_that_a_double_would_round(project, path, template):
    project.write(path, template % "1.23456789012345678901e5")
    project.model("o", f"FROM '{path}'")
    assert "would round" in project.run()["main.o"]["message"]
