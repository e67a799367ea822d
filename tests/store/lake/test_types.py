import pytest

pytestmark = pytest.mark.portable

BIG = 2**100 + 1

KEPT = {
    f"{BIG}::HUGEINT": ("DECIMAL(38,0)", str(BIG)),
    f"[{{'a b': {BIG}::UHUGEINT}}]": ('STRUCT("a b" DECIMAL(38,0))[]', f"[{{'a b': {BIG}}}]"),
    f"MAP {{1: {BIG}}}": ("MAP(INTEGER, DECIMAL(38,0))", f"{{1={BIG}}}"),
    "'b'::ENUM('b', 'a')": ("VARCHAR", "b"),
    "NULL": ("INTEGER", None),
    "[1, 2]::INTEGER[2]": ("INTEGER[]", "[1, 2]"),
    "'12:00:00+02'::TIMETZ": ("VARCHAR", "12:00:00+02"),
    "'12:00:00.000000001'::TIME_NS": ("VARCHAR", "12:00:00.000000001"),
    "'101'::BIT": ("VARCHAR", "101"),
    "INTERVAL '400 days 1.5 seconds'": ("INTERVAL", "400 days 00:00:01.5"),
    "'{\"a\": 1}'::JSON": ("JSON", '{"a": 1}'),
}
CELLS = ", ".join(f"{value} AS c{n}" for n, value in enumerate(KEPT))


@pytest.mark.parametrize("directives", [(), ("kind: append",), ("kind: merge", "unique_key: id")])
def test_types_that_a_lake_lacks_keep_their_values_and_their_fingerprint(project, directives):
    project.model("a", f"SELECT id, {CELLS} FROM 'ids.csv'", *directives)
    for ids in ("1", "1\n2"):
        project.write("ids.csv", f"id\n{ids}\n")
        assert project.run().written() == {"main.a"}
    for n, kept in enumerate(KEPT.values()):
        assert project.sql(f"SELECT typeof(c{n}), c{n}::VARCHAR FROM a") == [kept] * 2
    project.sql("INSERT INTO a (id) VALUES (9); DELETE FROM a WHERE id = 9")  # so that it is read again
    before = project.commits()
    assert (project.run().code, project.commits()) == (0, before)


def test_a_value_that_would_be_rounded_is_an_error(project):
    values = [2**127 - 1, "INTERVAL '1500 microseconds'", "INTERVAL '1300 hours'", "-INTERVAL '1 day'"]
    for n, value in enumerate([*values, "[INTERVAL '1500 microseconds']"]):
        project.model(f"m{n}", f"SELECT {value} AS x")
    assert set(project.run().statuses().values()) == {"error"}
    assert project.commits() == []


def test_a_column_is_widened_to_a_type_that_ducklake_cannot_alter_to(project):
    project.model("a", "FROM 'day.csv'", "kind: merge", "unique_key: id")
    for day in ("id,x\n1,7\n", "id,x,y\n2,1.5,new\n"):
        project.write("day.csv", day)
        assert project.run().written() == {"main.a"}
    assert project.sql("FROM a ORDER BY id") == [(1, 7.0, None), (2, 1.5, "new")]
    assert project.run().statuses() == {"main.a": "ok"}


def test_an_error_keeps_its_line_though_the_query_is_wrapped_in_casts(project):
    project.model("unbound", "SELECT sum(1) AS a,\nnope")
    project.model("thrown", "SELECT sum(1) AS a,\nmax('x')::INTEGER")
    assert [line["message"].split(": ")[0][-6:] for line in dict(project.run()).values()] == [".sql:2"] * 2
