import pytest

from ondatra_tui.errors import InputError
from ondatra_tui.project.config import Config
from ondatra_tui.sql.references import references

pytestmark = pytest.mark.portable


@pytest.mark.parametrize(
    ("sql", "tables"),
    [
        ('FROM "Raw"."Line Items" JOIN b USING (id)', "raw.line items, main.b"),
        ("SELECT (SELECT 1 FROM s.a) WHERE 1 IN (FROM s.b) AND EXISTS (FROM s.c)", "s.a, s.b, s.c"),
        ("WITH a AS (FROM s.b) FROM A, s.a", "s.a, s.b"),
        ("WITH a AS (FROM a) FROM a", "main.a"),
        ("WITH a AS MATERIALIZED (FROM s.a), b AS (FROM a) FROM b UNION FROM a", "s.a"),
        ("FROM (WITH a AS (FROM s.b) FROM a), a", "main.a, s.b"),
        ("WITH RECURSIVE r AS (FROM s.a UNION ALL FROM r) FROM r", "s.a"),
        ("PIVOT s.a ON k, j IN (1) USING sum(v) GROUP BY g", "s.a"),
        ("WITH p AS (PIVOT s.a ON k) FROM p JOIN (PIVOT (FROM s.b) ON k) ON true", "s.a, s.b"),
        ("FROM s.a PIVOT (sum(v) FOR k IN ('x')) JOIN s.b ON true", "s.a, s.b"),
        ("UNPIVOT s.a ON COLUMNS(*)", "s.a"),
        ("SUMMARIZE s.a", "s.a"),
        ("FROM query_table('s.a'), query('FROM s.b')", "s.a, s.b"),
        ("SELECT 'FROM s.x' /* FROM s.y */ FROM s.a -- JOIN s.z", "s.a"),
    ],
)
def test_tables_are_found_wherever_they_are_read(sql, tables):
    assert set(references(sql).tables) == set(tables.split(", "))


def test_files_are_found_as_tables_arguments_and_lists():
    found = references("FROM 'a.csv', read_parquet(['b/*.parquet', 'c.parquet']), read_csv('d.txt', delim = '.')")
    assert (found.files, found.tables) == (("a.csv", "b/*.parquet", "c.parquet", "d.txt"), ())


@pytest.mark.parametrize(
    ("sql", "volatile"),
    [
        ("SELECT now()", True),
        ("SELECT current_date", True),
        ("SELECT CURRENT_TIMESTAMP", True),
        ("SELECT random()", True),
        ("SELECT age(d) FROM t", True),
        ("FROM 'https://example.com/a.csv'", True),
        ("SELECT made_up(1)", True),
        ("FROM read_gsheet('abc')", True),
        ("FROM st_read('roads.vrt')", True),
        ("SELECT 1::money[]", True),
        ("SELECT NULL::STRUCT(a money)", True),
        ("SELECT $rate", True),
        ("FROM read_csv('a.csv', skip = random())", True),
        ("SELECT $incr_last_value", False),
        ("SELECT a::timestamptz, a::json, a::text[], a::double precision, a::decimal(9, 2), a::timetz, a::uuid", False),
        ("SELECT a::map(int, text), a::struct(b int[2]), a::enum('x'), DATE '2026-01-01', true, INTERVAL 1 DAY", False),
        ("SELECT [x FOR x IN l IF x], {'a': 1}, MAP {1: 2}, (1, 2), l[1:2], ARRAY(FROM t), unnest(l), try(a)", False),
        (
            "SELECT trim(BOTH 'x' FROM a), extract(day FROM a), a AT TIME ZONE 'UTC', position('a' IN a), a.lower()",
            False,
        ),
        ("SELECT a LIKE 'x' ESCAPE '!', a SIMILAR TO 'x', a -> 'b', nullif(a, 1), if(a, 1, 2), ifnull(a, 1)", False),
        ("SELECT count(*), grouping(a), mode() WITHIN GROUP (ORDER BY a), substring(a FROM 1), a IN l, a ** 2", False),
        ("SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY a), min(COLUMNS('a')), lag(a) OVER (), date(a)", False),
        ("FROM t USING SAMPLE 5", True),
        ("SELECT getvariable('other')", True),
        ("SELECT getvariable('incr_last_value')", False),
        ("SELECT age(a, b), year(a) + 1, 'now()' FROM range(3), t", False),
    ],
)
def test_inputs_that_cannot_be_known_are_noticed(sql, volatile):
    assert Config().resolve(references(sql)).volatile is volatile


@pytest.mark.parametrize(
    ("sql", "ordered"),
    [
        ("FROM t LIMIT 1", True),
        ("FROM t OFFSET 1", True),
        ("SELECT DISTINCT ON (a) b FROM t", True),
        ("SELECT row_number() OVER () FROM t", True),
        ("SELECT sum(a) OVER (ROWS 1 PRECEDING) FROM t", True),
        ("SELECT string_agg(a) FROM t", True),
        ("SELECT rowid FROM t", True),
        ("FROM t POSITIONAL JOIN u", True),
        ("SELECT DISTINCT a::DECIMAL(9, 2), sum(a) OVER (PARTITION BY b), rank() OVER (ORDER BY a) FROM t", False),
        ("SELECT list(a ORDER BY b) FROM t ORDER BY 1 LIMIT 1", False),
    ],
)
def test_a_query_that_takes_rows_as_they_come_is_noticed(sql, ordered):
    assert references(sql).ordered is ordered


@pytest.mark.parametrize(
    "sql",
    [
        "DROP TABLE t",
        "CREATE TABLE t AS SELECT 1",
        "COPY t TO 'out.csv'",
        "SET threads = 1",
        "SELECT 1; SELECT 2",
        "WITH gone AS (DELETE FROM t RETURNING *) FROM gone",
        "FROM query('DROP TABLE t')",
    ],
)
def test_anything_but_one_read_only_query_is_refused(sql):
    with pytest.raises(InputError, match="one read-only query"):
        references(sql)


@pytest.mark.parametrize("word", ["oops", "depth", "stack"])
def test_a_syntax_error_has_its_line_whatever_the_words_around_it(word):
    with pytest.raises(InputError, match="syntax error") as refusal:
        references(f"SELECT '{'é' * 40}',\n1 AS a {word}\n" + "FROM t\n" * 9)
    assert refusal.value.line == 2


def test_bulk_data_hides_neither_a_table_nor_the_line_of_an_error():
    values = "FROM (VALUES " + ",\n".join(f"({n}, 'it''s', NULL)" for n in range(9000))
    assert references(f"{values}, ((FROM s.a), '', 1), (1, '', 2)), s.b").tables == ("s.a", "s.b")
    with pytest.raises(InputError) as refusal:
        references(f"{values}) a b c")
    assert refusal.value.line == 9000
