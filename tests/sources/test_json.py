"""The columns and types of JSON files come from every object, and no value is changed."""

import gzip
import json

import duckdb
import pytest

from tests.sources.feeds import KEYED, MERGE, write_rows

pytestmark = pytest.mark.portable


def load(project, content, query="FROM 'd.json'", *directives):
    project.model("o", query, *directives)
    project.write("d.json", content)
    return project.run()["main.o"]


def stored(project):
    return project.sql("SELECT typeof(v), v::TEXT FROM o")[-1]


@pytest.mark.parametrize(
    ("usual", "late", "type_", "text"),
    [
        ("7", "7.49", "DOUBLE", "7.49"),
        ("7", "89470000000000000011", "HUGEINT", "89470000000000000011"),
        ("7", "9" * 40, "VARCHAR", "9" * 40),
        ("0.5", "9007199254740993", "VARCHAR", "9007199254740993"),
        ("[1]", "[1234567890123456789012]", "HUGEINT[]", "[1234567890123456789012]"),
        ("null", '"overheated"', "VARCHAR", "overheated"),
        ("7", '"a1"', "VARCHAR", "a1"),
        ("7", '"7"', "VARCHAR", "7"),
        ("7", "true", "VARCHAR", "true"),
        ('{"a": 1}', '"x"', "VARCHAR", "x"),
        ("[1]", "[[1]]", "JSON[]", "[[1]]"),
        ("[]", '[{"a": 1.5}]', "STRUCT(a DOUBLE)[]", "[{'a': 1.5}]"),
        ('{"a": 1}', '{"b": 2}', "STRUCT(a BIGINT, b BIGINT)", "{'a': NULL, 'b': 2}"),
        ('{"a": 1}', '{"A": 2}', "MAP(VARCHAR, BIGINT)", "{A=2}"),
        ('"2026-01-02"', '"2026-01-02T10:30:00"', "TIMESTAMP", "2026-01-02 10:30:00"),
        ('"2026-01-02"', '"2026-02-30"', "VARCHAR", "2026-02-30"),
        ('"2026-01-02T10:00:00"', '"2026-01-02T10:00:00.1234567"', "TIMESTAMP_NS", "2026-01-02 10:00:00.1234567"),
        ('"2026-01-02T10:00:00Z"', '"2026-01-02T10:00:00.1234567Z"', "VARCHAR", "2026-01-02T10:00:00.1234567Z"),
        ("null", '"04-01-2026"', "VARCHAR", "04-01-2026"),
        ("null", '"3:45"', "VARCHAR", "3:45"),
    ],
)
def test_a_value_after_many_others_is_kept(project, usual, late, type_, text):
    line = load(project, f'{{"v": {usual}}}\n' * 21000 + f'{{"v": {late}}}\n')
    assert line["status"] == "ok", line["message"]
    assert stored(project)[0] == type_
    assert stored(project)[1].replace("'[1]'", "[1]") == text


def test_an_offset_gives_the_same_instant(project):
    load(project, '{"v": "2026-01-02T10:00:00+02:00"}')
    assert project.column("SELECT epoch(v) % 86400 / 3600 FROM o") == [8]


def test_digits_that_a_double_would_round_stop_the_model_until_the_query_allows_it(project):
    content = '{"id": 1, "v": {"w": 0.5}}\n' * 50 + '{"id": 2, "v": {"w": 1.123456789012345678}}'
    message = load(project, content)["message"]
    assert all(word in message for word in ("d.json", "v.w", "1.123456789012345678"))
    option = message.partition("Pass ")[2].partition(", which")[0]
    assert load(project, content, f"FROM read_json('d.json', {option})")["rows"] == 51


@pytest.mark.parametrize(
    "content",
    [
        '[{"id": 1, "v": "é"}, {"id": 2}]',
        '[\r\n  {\r\n    "id": 1,\r\n    "v": "\\u00e9"\r\n  },\r\n  {"id": 2, "v": null}\r\n]\r\n',
        '{"id":1,"v":"é",}\n\n{"id":2}',
        '{"id":1,"v":"é"}{"id":2}',
        '\ufeff[{"id": 1, "v": "é"}, {"id": 2}]',
    ],
)
def test_a_file_gives_the_same_rows_however_it_was_saved(project, content):
    assert load(project, content)["notes"] == []
    assert project.sql("FROM o") == [(1, "é"), (2, None)]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"id": 1}\n{"id": 2', "no valid JSON, at byte"),
        ('{"id": "é"}'.encode("utf-16"), "UTF-8"),
        ('{"é": 1}'.encode("cp1252"), "UTF-8"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(project, content, words):
    message = load(project, content)["message"]
    assert message.startswith("models/o.sql:1: d.json: ") and words in message


@pytest.mark.parametrize(
    ("content", "query", "rows"),
    [
        ("[1, 2.5]", "SELECT json FROM 'd.json'", [(1,), (2.5,)]),
        ('{"e": 1, "E": "x"}', "FROM 'd.json'", [(1, "x")]),
        ('{"v": 1.5}', "FROM read_json('d.json', columns = {v: 'TEXT'})", [("1.5",)]),
        ('{"v": 1}', "SELECT json.v FROM read_json('d.json', records = false)", [(1,)]),
        ('{"v": {"w": 1}}', "SELECT typeof(v) FROM read_json('d.json', maximum_depth = 1)", [("JSON",)]),
        ('{"v": 1}\n{"v"\n{"v": 2}', "SELECT sum(v) FROM read_ndjson('d.json', ignore_errors = true)", [(3,)]),
        (gzip.compress(b'{"v": 1}'), "FROM read_json_auto('d.json', compression = 'gzip')", [(1,)]),
        (
            f'{{"d": "04-01-2026", "v": {10**20 + 1}}}',
            "SELECT d::TEXT, v FROM read_json('d.json', dateformat = '%m-%d-%Y')",
            [("2026-04-01", 10**20 + 1)],
        ),
    ],
    ids=range(8),
)
def test_options_and_unusual_files_are_read_as_duckdb_documents(project, content, query, rows):
    line = load(project, content, query)
    assert line["status"] == "ok", line["message"]
    assert project.sql("FROM o") == rows


@pytest.mark.parametrize("keys", [210, 2500])
def test_a_wide_object_is_a_map_that_keeps_its_integers(project, keys):
    load(project, json.dumps({"v": {"ratio": 0.5, **{f"m{n}": 2**60 + 1 for n in range(keys)}}}))
    assert project.sql("SELECT cardinality(v), v['m1']::HUGEINT FROM o") == [(keys + 1, 2**60 + 1)]


def test_a_late_file_of_a_long_glob_adds_its_key_and_its_decimals(project):
    project.model("o", "FROM 'in/*.json'", *KEYED)
    for n in range(110):
        write_rows(project, f"in/{n:03}.json", {"id": n, "amount": 7})
    project.run()
    for row in [{"id": 200, "amount": 7.49}, {"ID": 201, "amount": 1, "coupon": "SPRING"}]:
        write_rows(project, f"in/x{len(row)}.json", row)
        project.run()
    assert project.sql("FROM o WHERE id >= 200") == [(200, 7.49, None), (201, 1, "SPRING")]


def test_a_number_among_strings_does_not_quote_the_keys(project):
    load(project, '{"id": "a1", "v": "new"}', "FROM 'd.json'", *MERGE)
    load(project, '{"id": "a1", "v": "paid"}\n{"id": 7, "v": "new"}', "FROM 'd.json'", *MERGE)
    assert project.sql("FROM o ORDER BY id") == [("7", "new"), ("a1", "paid")]


FULL = {"lines": [{"sku": "a", "qty": 2}], "tags": ["x"], "extra": {"gift": True}, "n": 5}
BARE = {"lines": [], "tags": [], "extra": {}, "n": None}


@pytest.mark.parametrize("directives", [(), KEYED])
def test_empty_lists_and_objects_and_nulls_keep_the_stored_type(project, directives):
    load(project, json.dumps({"id": 1, **FULL}), "FROM 'd.json'", *directives)
    before = project.sql("DESCRIBE o")
    line = load(project, json.dumps({"id": 2, **BARE}), "FROM 'd.json'", *directives)
    assert (line["status"], line["notes"], project.sql("DESCRIBE o")) == ("ok", [], before)


def test_what_was_empty_so_far_takes_the_type_of_its_first_values(project):
    load(project, json.dumps({"id": 1, **BARE}), "FROM 'd.json'", *KEYED)
    assert load(project, json.dumps({"id": 2, **FULL}), "FROM 'd.json'", *KEYED)["status"] == "ok"
    assert project.sql("SELECT * EXCLUDE (id) FROM o WHERE id = 2") == [tuple(FULL.values())]


def test_a_column_that_is_stored_as_json_stays_so(project):
    load(project, '{"id": 1, "v": [1]}\n{"id": 2, "v": {"a": 1}}', "FROM 'd.json'", *KEYED)
    assert load(project, '{"id": 3, "v": "x"}', "FROM 'd.json'", *KEYED)["status"] == "ok"
    assert project.column("SELECT v->>'$' FROM o ORDER BY id") == ["[1]", '{"a":1}', "x"]


def test_a_word_in_a_nested_number_is_held_and_shown_alone(project):
    project.model("o", "FROM 'in/*.json'", *KEYED)
    write_rows(project, "in/1.json", {"id": 1, "v": {"a": 1}}, {"id": 2, "v": {"a": 1.5}}, {"id": 3, "v": {"a": None}})
    project.run()
    write_rows(project, "in/2.json", {"id": 4, "v": {"a": "many"}})
    line = project.run()["main.o"]
    assert line["status"] == "held" and "1 row with" in line["message"] and "many" in line["message"]


def test_the_file_whose_keys_differ_only_in_case_is_named(project):
    project.model("o", "FROM 'in/*.json'")
    write_rows(project, "in/1.json", {"id": 1})
    write_rows(project, "in/3.json", {"id": 2, "ID": 10**20 + 1})
    assert "in/3.json: some keys differ only in case" in project.run()["main.o"]["message"]


@pytest.mark.parametrize("content", ['{"a": 1, "a": 2}', '{"o": {"a": 1, "a": 2}}', '{"o": {"": 1, "": 2}}'])
def test_a_repeated_key_stops_and_names_the_file(project, content):
    if '""' in content and duckdb.__version__.startswith("1."):
        pytest.xfail("DuckDB 1.5 keeps the last value of a repeated empty key, without an error")
    assert "d.json: an object has" in load(project, content)["message"]
