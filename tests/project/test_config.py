import pytest

from ondatra_tui.project.project import Loader


def reads(project, macros, query):
    project.write("config/macros.sql", macros)
    project.model("s.a", query)
    return Loader(project.root).load().models["s.a"].reads


@pytest.mark.parametrize(
    ("macros", "query"),
    [
        ("CREATE MACRO n() AS (SELECT count(*) FROM s.z)", "SELECT N() AS n"),
        ("CREATE MACRO n() AS m(); create or replace temp function m() as (FROM s.z)", "SELECT n() AS n"),
        ("CREATE MACRO t(k := 1) AS TABLE SELECT k, (x + 1) AS y FROM s.z", "FROM t()"),
        ("CREATE MACRO n(a) AS a, (a, b) AS (FROM s.z)", "SELECT n(1, 2) AS n"),
        ("CREATE MACRO t(name) AS TABLE FROM query_table(name)", "FROM t('s.z')"),
        ("CREATE MACRO t(name) AS TABLE FROM query_table(name)", "FROM t(s.z)"),
        ("CREATE MACRO n(name) AS (SELECT count(*) FROM query_table(name))", "SELECT n('s.z') AS n"),
    ],
)
def test_a_macro_may_read_a_model_that_is_not_built_yet(project, macros, query):
    project.model("s.z", "SELECT 1 AS x")
    assert reads(project, macros, query)
    assert Loader(project.root).load().parents["s.a"] == ["s.z"]
    report = project.run()
    assert report.statuses() == {"s.z": "ok", "s.a": "ok"}, report


def test_only_arguments_that_look_like_data_files_count_as_files(project):
    macro = "CREATE MACRO t(path, mark, label) AS TABLE SELECT *, label FROM read_csv(path, decimal_separator = mark)"
    assert reads(project, macro, "FROM t('data/*.csv.gz', '.', 'v1.2')").files == ("data/*.csv.gz",)


def test_only_the_macros_that_a_model_calls_are_part_of_its_logic(project):
    def digest(used, unused):
        return reads(project, f"CREATE MACRO a() AS {used}; CREATE MACRO b() AS {unused};", "SELECT a()").macro_digest

    assert digest(1, 1) == digest("/* same */ 1", 2) != digest(2, 1)


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE SECRET (TYPE s3 SECRET 'hunter2')",
        "SET threads = 'hunter2'",
        "CREATE MACRO m() AS 1 'hunter2' 2",
        "ATTACH 'no/such/folder/hunter2.duckdb' AS other",
        "SET x = 'hunter2",
        "SET threads = $$hunter2$$",
        "SET threads = $tag$hunter2$tag$",
        "SET threads = E'hunter2'",
        "SET threads TO hunter2",
        "CREATE SECRET (TYPE http, PROVIDER Hunter2)",
    ],
)
def test_an_error_shows_file_and_line_but_never_the_source(project, statement):
    project.write("config/setup.sql", f"SET threads = 1;\n\n{statement};")
    project.model("s.a", "SELECT 1")
    done = project.call("run")
    assert (done.exit_code, "config/setup.sql:3" in done.output, "hunter2" in done.output) == (2, True, False), (
        done.output
    )


@pytest.mark.parametrize("value", ["nosuch('hunter2')", "(SELECT 1 FROM nosuch)"])
def test_an_error_names_the_function_or_table_that_is_unknown(project, value):
    project.write("config/setup.sql", f"SET VARIABLE x = {value};")
    project.model("s.a", "SELECT 1")
    assert "nosuch does not exist" in project.call("run").stderr
