"""Files to models: names, directives, problems and dependencies."""

import os

import pytest

from ondatra_tui.errors import UnavailableError
from ondatra_tui.project.files import find_root
from ondatra_tui.project.project import Loader
from tests.harness import count


def load(project):
    return Loader(project.root).load()


def read(project, text):
    project.write("models/s/a.sql", text)
    return load(project).models["s.a"]


def test_a_path_gives_the_name_and_other_files_are_passed_over(project):
    for path in ("b.sql", "a/B.SQL", "a/b/c.sql", "a/e\u0301 x-y.sql", "a/.#b.sql", "a/b.sql~", ".old/c.sql"):
        project.write(f"models/{path}", "SELECT 1")
    (project.root / "models/a/loop").symlink_to(project.root / "models")
    assert set(load(project).models) == {"main.b", "a.b", "a.b__c", "a.é x-y"}


def test_a_link_to_itself_is_an_error_of_that_model_alone(project):
    project.model("good", count(1))
    (project.root / "models/loop.sql").symlink_to("loop.sql")
    report = project.run()
    assert report["main.good"]["status"] == "ok" and "models/loop.sql" in report["main.loop"]["message"]


def test_two_files_for_one_name_are_an_error_on_both(project):
    project.write("models/a/b/c.sql", "SELECT 1")
    project.write("models/a/B__c.sql", "SELECT 1")
    assert ["both build a.b__c" in model.problem.message for model in load(project).models.values()] == [True, True]


def test_the_project_is_the_nearest_folder_upward_with_models(project, tmp_path):
    assert find_root(project.root / "data/deep") == project.root
    with pytest.raises(UnavailableError, match="init"):
        find_root(tmp_path)


@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_directives_are_found_anywhere_but_in_strings_and_block_comments(project, bom, end):
    lines = [
        "--@KIND :\tAppend -- it's kept",
        "-- @description: The shop's orders -- for now",
        "/*\n-- @audit: hidden\n*/",
        "SELECT '\n-- @audit: hidden\n' AS a, -- @Constraint:a NOT IN ('--')  -- why",
        "  1 AS id -- @sam knows why",
        '; -- @unique_key: (id, "A")',
    ]
    model = read(project, bom + "\n".join(lines).replace("\n", end))
    assert (model.problem, model.kind, model.keys) == (None, "append", ("id", "A"))
    assert model.description == "The shop's orders"
    assert [(check.level, check.text, check.line) for check in model.checks] == [("constraint", "a NOT IN ('--')", 8)]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("\n-- @audti: row_count > 0\nSELECT 1", 2, "did you mean @audit?"),
        ("-- @owner: me\nSELECT 1", 1, "unknown directive @owner"),
        ("-- @audit row_count > 0\nSELECT 1", 1, "needs a colon"),
        ("-- @warning row_count > 0\nSELECT 1", 1, "needs a colon"),
        ("-- @constrant x NOT NULL\nSELECT 1", 1, "did you mean @constraint?"),
        ("SELECT 1\n-- @audit: x UNIQE", 2, "did you mean UNIQUE?"),
        ("-- @audit: CHECK (a b c)\nSELECT 1", 1, "syntax error"),
        ("-- @constraint: mean(x) > 0\nSELECT 1", 1, "make it an @audit"),
        ("-- @kind: tabel\nSELECT 1", 1, "did you mean table?"),
        ("-- @kind: view\n-- @kind: table\nSELECT 1", 2, "already set on line 1"),
        ("-- @kind: merge\nSELECT 1", 1, "@unique_key"),
        ("-- @kind: partition\n-- @group_key: a\n-- @incremental: a\nSELECT 1", 3, "takes no cursor"),
        ("-- @kind: append\n-- @incremental: a, b\nSELECT 1", 2, "one column"),
        ("-- @kind: append\n-- @unique_key: a b\nSELECT 1", 2, "takes column names"),
        ('-- @kind: append\n-- @unique_key: ""\nSELECT 1', 2, "takes column names"),
        ("-- one\n\nSELECT 1,\n2 a b", 4, "syntax error"),
        ("SELECT 1;\nDROP TABLE t", 1, "another statement follows"),
        ("-- nothing yet", None, "no query"),
        ("-- \0\nSELECT 1", 1, "NUL"),
        ("SELECT 1,\n'é'".encode("cp1252"), 2, "not UTF-8"),
        ("SELECT 1".encode("utf-16"), 1, "not UTF-8"),
        ("SELECT 1".encode("utf-16-le"), 1, "UTF-8"),
    ],
)
def test_a_problem_has_its_line_and_cause(project, text, line, cause):
    problem = read(project, text).problem
    assert (problem.line, cause in problem.message) == (line, True), problem


@pytest.mark.parametrize("text", ["", "no such pattern", "CHECK (a b c)", "CHECK (" + "(" * 5000 + ")" * 5001])
def test_an_unreadable_warning_is_no_problem_of_its_model(project, text):
    model = read(project, f"-- @warning: {text}\nSELECT 1")
    assert model.problem is None
    assert model.checks[0].problem


def test_a_pipe_is_not_waited_for(project):
    os.mkfifo(project.root / "models/a.sql")
    assert "not a regular file" in load(project).models["main.a"].problem.message


def test_logic_follows_the_query_and_keys_but_not_comments_or_checks(project):
    first = read(project, "-- @kind: append\nSELECT 1 AS a").logic_hash
    assert read(project, "-- @kind: APPEND\n-- @audit: a > 0\nselect  1 as a; -- tidy").logic_hash == first
    assert read(project, "-- @kind: append\n-- @unique_key: a\nSELECT 1 AS a").logic_hash != first


def test_constraints_and_audits_add_dependencies_and_warnings_do_not(project):
    for name in "bcde":
        project.model(f"s.{name}", "SELECT 1 AS id")
    checks = ("constraint: id REFERENCES S.b(id)", "audit: metric((FROM s.c)) > 0", "warning: reconcile_count(s.d)")
    project.model("s.a", "FROM s.e, raw.source", *checks)
    assert sorted(load(project).parents["s.a"]) == ["s.b", "s.c", "s.e"]


def test_a_cycle_is_shown_on_its_members_only(project):
    project.model("s.a", "FROM s.b")
    project.model("s.b", "SELECT 1", "audit: reconcile_count(s.a)")
    project.model("s.c", "FROM s.a")
    problems = {key: model.problem and model.problem.message for key, model in load(project).models.items()}
    hint = ". The audit at models/s/b.sql:1 reads s.a, which is downstream. A @warning may look downstream"
    assert problems == {"s.a": f"a cycle: s.a → s.b → s.a{hint}", "s.b": f"a cycle: s.b → s.a → s.b{hint}", "s.c": None}


def test_a_broken_model_stops_only_itself_and_what_reads_it(project):
    project.model("s.good", count(2))
    project.model("s.typo", count(1), "audti: row_count > 0")
    project.model("s.reader", "FROM s.typo")
    project.model("s.drops", "SELECT 1; DROP TABLE s.good")
    project.model("s.deletes", "WITH gone AS (DELETE FROM s.good RETURNING *) FROM gone")
    report = project.run()
    assert (report.code, report.written(), report["s.reader"]["status"]) == (1, {"s.good"}, "blocked")
    assert {report[f"s.{name}"]["status"] for name in ("typo", "drops", "deletes")} == {"error"}
    assert "models/s/typo.sql:1" in report["s.typo"]["message"]
    assert project.column("SELECT count(*) FROM s.good") == [2]


def test_awkward_names_and_a_pivot_build(project):
    project.write("models/select/café-list.sql", "\ufeff-- @audit: k UNIQUE\r\nSELECT 'x' AS k, 2 AS v; -- done\r\n")
    project.write("models/a/b/it's.sql", 'PIVOT "SELECT"."Café-List" ON k USING sum(v) /* done */')
    assert project.run().statuses() == {"select.café-list": "ok", "a.b__it's": "ok"}
    assert project.sql('FROM a."b__it\'s"') == [(2,)]
