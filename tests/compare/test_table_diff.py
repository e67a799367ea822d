"""The diff of two tables, against a count in plain Python."""

import random
from collections import Counter, defaultdict

import duckdb
import pytest

from ondatra_tui.compare import table_diff as module
from ondatra_tui.store.connection import Connection

# Each column's values in ascending order. Spellings in one tuple are the same value, or differ by float noise.
VALUES = {
    "id": ("INTEGER", [(str(n),) for n in range(12)]),
    "name": ("VARCHAR COLLATE NOCASE", [("''",), ("'A'",), ("'a'",)]),
    "x": ("DOUBLE", [("'-inf'",), ("0.0", "-0.0"), ("0.3", "0.30000000000000004"), ("0.31",), ("'inf'",), ("'nan'",)]),
    "tags": ("INTEGER[]", [("[]",), ("[1]",), ("[1, 2]",), ("[NULL]",)]),
    "who": ("STRUCT(a DOUBLE)", [("{a: 1}",), ("{a: 'nan'}",), ("{a: NULL}",)]),
    "span": ("INTERVAL", [("'1 month'",), ("'30 days'",)]),
}
COLUMNS = {name: type_.removesuffix(" COLLATE NOCASE") for name, (type_, _) in VALUES.items()}
CHOICES = [[*values, ("NULL",)] for _, values in VALUES.values()]


@pytest.fixture
def conn():
    with duckdb.connect() as raw:
        yield Connection(raw)


def random_row(rng):
    return tuple(rng.randrange(len(choices)) for choices in CHOICES)


def edited(rng, rows):
    """Change some cells, and half of the time also drop, repeat, add and shuffle rows."""
    rows = [tuple(new if rng.random() < 0.04 else old for old, new in zip(row, random_row(rng))) for row in rows]  # noqa: B905
    if rng.random() < 0.5:
        rows = [row for row in rows for _ in range(rng.choice([0, 1, 1, 1, 1, 1, 1, 2]))] + [random_row(rng)]
        rng.shuffle(rows)
    return rows


def store(conn, rng, name, rows):
    conn.rows(f"CREATE TABLE {name} ({', '.join(f'{column} {type_}' for column, (type_, _) in VALUES.items())})")
    for row in rows:
        cells = (rng.choice(choices[at]) for choices, at in zip(CHOICES, row, strict=True))
        conn.rows(f"INSERT INTO {name} VALUES ({', '.join(cells)})")


def counted(before, after, keyed):
    gone, new = Counter(before) - Counter(after), Counter(after) - Counter(before)
    by_key = defaultdict(lambda: ([], []))
    for side, rows in enumerate((gone, new)):
        for row in sorted(rows.elements()):
            by_key[row[0]][side].append(row)
    pairs = [pair for sides in by_key.values() for pair in zip(*sides, strict=False)] if keyed else []
    cells = Counter(name for old, now in pairs for name, a, b in zip(VALUES, old, now, strict=True) if a != b)
    return new.total() - len(pairs), gone.total() - len(pairs), len(pairs), dict(cells)


@pytest.mark.parametrize("seed", range(40))
def test_the_counts_equal_those_of_plain_python(conn, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(module, "LARGE_ROWS", 1 if seed % 2 else 1000)
    before = [random_row(rng) for _ in range(rng.choice([0, 5, 25, 25, 25]))]
    before += before[:3]
    after, key = edited(rng, before), ["id"] if seed % 5 else []
    store(conn, rng, "earlier", before)
    store(conn, rng, "later", after)
    diff = module.table_diff(conn, "earlier", "later", COLUMNS, key)
    assert (diff.added, diff.removed, diff.changed, diff.cells) == counted(before, after, key)


@pytest.mark.parametrize(
    "value",
    ["[{}, NULL]", "[1, {}]::DOUBLE[2]", "{{a: 'x', b: [[{}], NULL], c: NULL::INT}}", "MAP {{'k': {{v: {}}}}}"],
)
def test_float_noise_inside_a_nested_value_is_no_change(conn, value):
    def table(*numbers):
        cells = (value.format(f"{number}::DOUBLE") for number in numbers)
        return conn.stage(" UNION ALL ".join(f"SELECT {at} AS id, {cell} AS v" for at, cell in enumerate(cells)))[0]

    before, after = table("0.3", "0.3", "'nan'", "NULL"), table("0.30000000000000004", "0.31", "'nan'", "0")
    keyed, whole = (module.table_diff(conn, before, after, conn.columns(before), key) for key in (["id"], []))
    assert (keyed.changed, keyed.cells, whole.added, whole.removed) == (2, {"v": 2}, 2, 2)


def changed(conn, *pairs):
    """Whether each pair of expressions counts as a change, with a key and without one."""
    before, after = (
        conn.stage(" UNION ALL ".join(f"SELECT {at} AS id, {pair[side]} AS v" for at, pair in enumerate(pairs)))[0]
        for side in (0, 1)
    )
    keyed, whole = (module.table_diff(conn, before, after, conn.columns(before), key) for key in (["id"], []))
    assert keyed.changed == whole.added == whole.removed
    return [at in {row[0] for row in keyed.examples.after.rows} for at in range(len(pairs))]


@pytest.mark.parametrize("shape", ["{}", "[{}, NULL]", "{{a: {}, b: 'x'}}", "MAP {{1: {}}}"])
def test_what_is_left_of_terms_that_cancel_is_no_change_and_a_tiny_value_is_one(conn, shape):
    pairs = [
        ("1e-1 + 2e-1 - 3e-1", "2e-1 - 3e-1 + 1e-1"),
        ("1000000.1e0 + 2000000.2e0 - 3000000.3e0", "0e0"),
        ("1e-20", "2e-20"),
        ("0e0", "1e-7"),
        ("0e0", "NULL"),
    ]
    assert changed(conn, *(tuple(map(shape.format, pair)) for pair in pairs)) == [False, False, True, True, True]


def test_noise_around_zero_is_measured_against_the_rest_of_its_column(conn):
    assert changed(conn, ("1.85e-17", "-9.3e-18"), ("1e-11", "2e-11"), ("5.5e0", "5.5e0")) == [False, True, False]


@pytest.mark.parametrize("shape", ["{}", "[{}]", "{{a: {}, b: 1}}", "MAP {{1: {}}}"])
@pytest.mark.parametrize("value", ["MAP {{'{}': {}, '{}': {}}}", "json_object('k', [json_object('{}', {}, '{}', {})])"])
def test_the_order_of_keys_is_no_change(conn, shape, value):
    one, reordered, other = (shape.format(value.format(*parts)) for parts in ("a1b2", "b2a1", "b1a2"))
    assert changed(conn, (one, reordered), (one, other), (one, "NULL")) == [False, True, True]


def test_json_keeps_its_long_numbers_and_its_null(conn):
    long = (f"'[{10**29 + last}]'::JSON" for last in (0, 1))
    assert changed(conn, tuple(long), ("'null'::JSON", "NULL")) == [True, True]


@pytest.mark.parametrize("shape", ["{}", "[{}, NULL]", "{{a: {}}}"])
def test_float_noise_inside_a_union_is_no_change(conn, shape):
    pairs = [
        ("3e-1", "1e-1 + 2e-1"),
        ("0e0", "1e-1 + 2e-1 - 3e-1"),
        ("3e-1", "31e-2"),
        ("3e-1", "'0.3'::VARCHAR"),
        ("NULL::DOUBLE", "NULL"),
    ]
    cells = [[shape.format(f'({side})::UNION("it\'s" DOUBLE, word VARCHAR)') for side in pair] for pair in pairs]
    assert changed(conn, *cells) == [False, False, True, True, True]


def test_float_noise_that_reorders_nested_values_is_no_change(conn):
    before, after = (
        conn.stage(f"SELECT unnest([[{one}, 1], [{other}, 2]]) AS v")[0]
        for one, other in (("3e-1", "1e-1 + 2e-1"), ("1e-1 + 2e-1", "3e-1"))
    )
    diff = module.table_diff(conn, before, after, conn.columns(before), [])
    assert (diff.added, diff.removed) == (0, 0)
