"""Deliveries whose columns change, and files that are taken away."""

import pytest

from tests.engine.feeds import KEYED, MERGE, PARTITION, Feed, verdicts


@pytest.mark.parametrize("directives", [(), KEYED, MERGE, PARTITION])
@pytest.mark.parametrize(
    ("delivery", "note"),
    [
        ("id,day,v,x 2,2,5,a", "adds the column x (VARCHAR)"),
        ("id,day 2,2", "lacks the column v"),
        ("id,day,v 2,2,2.5", "retypes the column v (BIGINT to DOUBLE)"),
    ],
)
def test_a_changed_column_gets_a_note_and_fails_a_strict_run(project, directives, delivery, note):
    feed = Feed(project, *directives)
    feed.load("id,day,v 1,1,5")
    feed.put(delivery)
    report = project.run("--strict")
    assert (report.code, report["s.e"]["status"], report["s.e"]["notes"]) == (1, "ok", [f"the delivery {note}"])
    assert project.run("--strict").code == 0


@pytest.mark.parametrize("delivery", ["id,v 2,3", "id,v 2,", "id,v"])
def test_values_that_fit_the_stored_type_are_no_change(project, delivery):
    feed = Feed(project, *KEYED)
    feed.load("id,v 1,2.5")
    assert not feed.load(delivery)["notes"]


def test_columns_that_an_edit_changes_get_no_note_downstream_either(project):
    project.model("s.after", "FROM s.e")
    feed = Feed(project)
    feed.put("id,v 1,a")
    project.run()
    feed.edit("SELECT id, 1 AS x FROM 'e.csv'")
    assert project.run("--strict").code == 0


def test_a_lacking_column_is_noted_with_each_delivery_until_forward_only_retires_it(project):
    feed = Feed(project, *KEYED)
    feed.load("id,v 1,a")
    assert feed.load("id 2")["notes"] == feed.load("id 3")["notes"] == ["the delivery lacks the column v"]
    feed.run("--forward-only")
    assert not feed.load("id 4")["notes"]


@pytest.mark.parametrize("delivery", ["id,cost 2,7", "id 1"], ids=["new rows", "nothing to write"])
@pytest.mark.parametrize("level", ["warning", "audit"])
def test_column_exists_fails_until_the_column_is_delivered_again(project, level, delivery):
    feed = Feed(project, *KEYED, f"{level}: column_exists(Price)")
    feed.load("id,price 1,10")
    assert verdicts(feed.load(delivery)) == verdicts(feed.run()) == ["fail"]
    assert verdicts(feed.load("id,price 1,10")) == verdicts(feed.run()) == ["pass"]


@pytest.mark.parametrize("directives", [(), KEYED, MERGE])
def test_a_constraint_reads_a_lacking_column_as_null(project, directives):
    feed = Feed(project, *directives, "constraint: price NOT NULL")
    feed.load("id,v,price 1,a,10")
    assert verdicts(feed.load("id,v 1,b" if directives is MERGE else "id,v 2,b")) == ["fail"]


def test_a_table_reads_a_lacking_column_as_null_until_it_is_back(project):
    feed = Feed(project, "constraint: Price > 0", "constraint: code LIKE 'a%'")
    feed.load("id,price,code 1,10,ab")
    for delivery in ("id 2", "id 3"):
        line = feed.load(delivery)
        assert (verdicts(line), line["notes"]) == (["pass", "pass"], ["the delivery lacks the columns price, code"])
    assert feed.types() == {"id": "BIGINT"}
    feed.edit("FROM 'e.csv'", "constraint: price NOT NULL")
    assert verdicts(feed.run()) == ["fail"]
    assert verdicts(feed.load("id,price 4,10")) == ["pass"]


def test_a_constraint_on_a_column_that_an_edit_removes_is_an_error(project):
    feed = Feed(project, "constraint: price > 0")
    feed.load("id,price 1,10")
    feed.edit("SELECT id FROM 'e.csv'")
    assert verdicts(feed.run()) == ["error"]


@pytest.mark.parametrize("directives", [(), KEYED])
@pytest.mark.parametrize("upstream", ["FROM 'u.csv'", "SELECT k + 1 AS k FROM 'u.csv'"], ids=["new data", "an edit"])
def test_a_changed_column_gets_its_note_when_the_rows_upstream_change_too(project, directives, upstream):
    project.model("s.u", "FROM 'u.csv'")
    project.write("u.csv", "k\n1\n")
    feed = Feed(project, *directives, query="SELECT e.* FROM 'e.csv' e, s.u")
    feed.put("id,v 1,a")
    project.run()
    project.model("s.u", upstream)
    project.write("u.csv", "k\n22\n")
    feed.put("id 2")
    assert project.run()["s.e"]["notes"] == ["the delivery lacks the column v"]


@pytest.mark.parametrize("pattern", ["e.csv", "*.csv"])
@pytest.mark.parametrize("options", [(), ("--dry-run",)])
def test_archived_files_are_nothing_new(project, pattern, options):
    project.model("s.after", "FROM s.e")
    feed = Feed(project, *KEYED, query=f"FROM '{pattern}'")
    assert feed.run()["status"] == "error"
    feed.load("id,v 1,a")
    (project.root / "e.csv").unlink()
    report = project.run(*options)
    assert (report.code, report["s.e"]["rows"]) == (0, 1) and pattern in report["s.e"]["notes"][0]
    assert feed.load("id,v 2,b")["rows"] == 2


def test_a_missing_lookup_file_is_an_error_while_rows_are_waiting(project):
    names = project.write("names.csv", "id,name\n1,Ann\n2,Bo\n")
    feed = Feed(project, *KEYED, query="FROM 'e.csv' JOIN 'names.csv' USING (id)")
    feed.load("id,v 1,a")
    names.unlink()
    assert feed.load("id,v 2,b")["status"] == "error"


@pytest.mark.parametrize(
    ("directives", "stored", "arriving"),
    [
        (KEYED, "1 AS id, 'NO' AS v", "2 AS id, false AS v"),
        (KEYED, "1 AS id, false AS v", "2 AS id, 'SE' AS v"),
        (KEYED, "1 AS id, '1.10.2' AS v", "2 AS id, 1.1::DOUBLE AS v"),
        (KEYED, "1 AS id, '13/03/2024' AS v", "2 AS id, DATE '2024-03-14' AS v"),
        (MERGE, "DATE '2024-03-13' AS id", "'13/03/2024' AS id"),
        (MERGE, "1000 AS id", "'1,000' AS id"),
    ],
)
def test_a_value_that_text_may_spell_in_another_way_is_held(project, directives, stored, arriving):
    feed = Feed(project, *directives, query="FROM src")
    statuses = []
    for cells in (stored, arriving):
        project.sql(f"CREATE OR REPLACE TABLE src AS SELECT {cells}")
        statuses.append(feed.run()["status"])
    assert statuses == ["ok", "held"]


@pytest.mark.parametrize("directives", [KEYED, MERGE, ("kind: append",), ("kind: merge", "unique_key: Δ, δ")])
def test_columns_that_differ_in_the_case_of_a_greek_letter_are_two(project, directives):
    feed = Feed(project, *directives)
    feed.load("id,Δ,δ 1,10,20")
    feed.load("id,Δ,δ 1,10,20 2,10,40")
    assert feed.stored() == [(1, 10, 20), (2, 10, 40)]


def test_checks_on_columns_that_differ_in_the_case_of_a_greek_letter_are_two(project):
    checks = ("max(Δ) < 15", "max(δ) < 15", "CHECK (δ < 15)", "CHECK (Δ < 15)")
    feed = Feed(project, *(f"warning: {check}" for check in checks))
    assert verdicts(feed.load("Δ,δ 10,20")) == ["pass", "fail", "fail", "pass"]


def test_selected_columns_that_differ_in_the_case_of_a_greek_letter_are_two(project):
    feed = Feed(project, "warning: max(COLUMNS(*)) < 15")
    assert verdicts(feed.load("Δ,δ 10,20")) == ["fail"]


def test_a_check_that_is_edited_to_the_other_greek_letter_is_measured_again(project):
    feed = Feed(project, "warning: max(Δ) < 15")
    assert verdicts(feed.load("Δ,δ 10,20")) == ["pass"]
    feed.edit("FROM 'e.csv'", "warning: max(δ) < 15")
    assert verdicts(feed.run()) == ["fail"]


def test_a_bare_null_column_takes_values_later(project):
    feed = Feed(project, *KEYED, query="SELECT 1 AS id, NULL AS v")
    feed.run()
    feed.edit("SELECT 2 AS id, 7 AS v")
    feed.run("--forward-only")
    assert feed.stored() == [(1, None), (2, 7)]
