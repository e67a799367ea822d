"""The quicker ways to measure give what the plain ones do."""

import statistics

import pytest

from ondatra_tui.measure import scan, whole
from ondatra_tui.measure.whole import LARGE


def test_the_quicker_ways_count_the_same(project):
    rows = LARGE + 1000
    status = "CASE WHEN i < 7 THEN 'lost' WHEN i < 9 THEN NULL ELSE 'paid' END"
    query = f"SELECT i // 2 - 5 AS id, i * 1000003 AS far, {status} AS status FROM range({rows}) t(i)"
    checks = ("id UNIQUE", "far UNIQUE", "status IN (paid)", "status NOT IN (paid)", "status DISTINCT_COUNT > 0")
    project.model("s.a", query, *(f"warning: {check}" for check in checks))
    assert project.run().values("s.a") == [rows // 2, 0, 7, rows - 9, 2]


@pytest.mark.parametrize("step", [1, -1, 2, 32, 1024, 2**50])
@pytest.mark.parametrize("type_", ["BIGINT", "HUGEINT"])
def test_keys_that_would_share_a_bit_are_told_apart(project, step, type_):
    query = f"SELECT (least(i, 997) * {step} - 300)::{type_} AS id, NULL::INTEGER AS none FROM range(1000) t(i)"
    project.model("s.a", query, "warning: id UNIQUE", "warning: none UNIQUE")
    assert project.run().values("s.a") == [2, 0]


@pytest.mark.parametrize("collation", ["C", "NOCASE", "NOACCENT", "NFC"])
def test_a_list_is_searched_in_the_collation_of_the_column(project, collation):
    rows = f"SELECT unnest(['á', 'Á', 'a', 'a' || chr(769), 'b', NULL]) COLLATE {collation} AS x"
    project.model("s.a", rows, "warning: x IN ('á', 'c')", "warning: CHECK (x IN ('á', 'c'))")
    listed, plain = project.run().values("s.a")
    assert listed == plain == {"C": 4, "NOCASE": 3, "NOACCENT": 2, "NFC": 3}[collation]


@pytest.mark.parametrize(
    ("centre", "unit"), [(0, 1), (20, 1), (1e3, 1), (1e9, 1e-3), (0, 1e120), (0, 1e-120), (0.1, 0), (1e308, 0)]
)
def test_a_deviation_keeps_its_digits_however_far_the_values_lie_from_zero(project, centre, unit):
    project.model(
        "s.a", f"SELECT {centre}::DOUBLE + {unit}::DOUBLE * (i % 11) AS x FROM range(99) t(i)", "warning: stddev(x) > 0"
    )
    (found,) = project.run().values("s.a")
    exact = statistics.stdev(project.column("SELECT x FROM s.a"))
    assert found == pytest.approx(exact, rel=1e-5 if centre > 1e6 else 1e-11, abs=0)


@pytest.mark.parametrize(
    "value",
    [
        "sin(i) * 1e6",
        "1.7e9 + i % 1000 / 7",
        "[0.1, 0.7][1 + i % 2]::DOUBLE",
        "i * i",
        "(i % 977 / 7)::DECIMAL(9,2)",
        "if(i < 60, -1e12, sin(i))",
        "if(i < 200, NULL, 1e9 + i % 3)",
        "if(i = 300, 1.5::DOUBLE, NULL)",
        "NULL::DOUBLE",
        "1e308",
    ],
)
def test_a_large_tables_deviation_is_exact_whatever_its_first_values(project, monkeypatch, value):
    monkeypatch.setattr(whole, "_MANY_ROWS", 0)
    monkeypatch.setattr(whole, "_PROBED_ROWS", 100)
    checks = "warning: stddev(x) >= 0", "warning: stddev(x) >= 0 WHERE i % 100 = 1"
    project.model("s.a", f"SELECT i, {value} AS x FROM range(10000) t(i)", *checks)
    found = project.run().values("s.a")
    columns = [
        project.column(f"SELECT x::DOUBLE FROM s.a WHERE isfinite(x) AND {rows}") for rows in ("true", "i % 100 = 1")
    ]
    assert found == [pytest.approx(statistics.stdev(one), rel=1e-9) if len(one) > 1 else None for one in columns]


@pytest.mark.parametrize("sample", [5000, 20, 0.001], ids=["a good sample", "a poor one", "an empty one"])
@pytest.mark.parametrize(
    "value",
    [
        "sin(i) * 1e6",
        "i % 3",
        "(i % 977 / 7)::DECIMAL(9,2)",
        "nullif(i % 2, 0)",
        "NULL::INT",
        "1 / (i - 5)",
        "i = 7",
    ],
)
def test_a_percentile_that_is_looked_for_is_the_one_that_is_held_in_memory(project, monkeypatch, value, sample):
    checks = [f"warning: percentile(x, {fraction}) > 0" for fraction in ("0", "0.001", "0.5", "0.9537", "1")]
    checks += ["warning: median(x) > 0 WHERE i % 100 = 1", "warning: median(x) > 0 WHERE i < 0"]
    project.model("s.a", f"SELECT i, {value} AS x FROM range(10000) t(i)", *checks)
    held = project.run()
    monkeypatch.setattr(whole, "HELD_IN_MEMORY", 0)
    monkeypatch.setattr(whole, "_SAMPLE_ROWS", sample)
    found = project.run("--force")
    assert found.checks("s.a") == held.checks("s.a")
    assert found.values("s.a") == [each and pytest.approx(each, rel=1e-14) for each in held.values("s.a")]


@pytest.mark.file_only
def test_a_median_needs_no_room_for_all_its_values(project, monkeypatch):
    monkeypatch.setattr(whole, "HELD_IN_MEMORY", 1_000_000)
    project.write("config/limit.sql", "SET memory_limit = '80MB'; SET threads = 1;")
    project.model("s.a", "SELECT i / 2 AS x FROM range(10000001) t(i)", "audit: median(x) > 0")
    assert project.run().values("s.a") == [2_500_000]


def test_many_models_are_all_profiled_and_stored_while_the_database_is_flushed(project):
    for number in range(12):
        project.model(f"s.m{number}", f"SELECT i + {number} AS x FROM range(3000) t(i)")
    assert len(project.run().written()) == 12
    with project.workspace().history.reading() as history:
        assert history.execute("SELECT count(DISTINCT model) FROM profiles").fetchone()[0] == 12
    assert project.column("SELECT min(x) FROM s.m11") == [11]
    assert project.run().written() == set()


@pytest.mark.parametrize("repeats", [0, 40])
@pytest.mark.parametrize(
    "key",
    [
        "md5(n::VARCHAR)",
        "format('ORD-{:04d}-LN-{:04d}', n // 60, n % 60)",  # hash() confuses many of these
        "if(i < 6000, 'k' || n, 'K' || n) COLLATE NOCASE",
        "if(n = 0, 0.0::DOUBLE * (3000 - i), n)",
        "n * 1000003 * 1000003",
        "if(n % 7 = 0, NULL, [n, NULL])",
    ],
)
def test_sorted_hashes_find_the_repeats_that_a_hash_table_does(project, monkeypatch, key, repeats):
    query = f"SELECT {key} AS id, n % 5 AS part FROM (SELECT i, i % 6000 AS n FROM range({6000 + repeats}) t(i))"
    checks = ("id UNIQUE", "(id, part) PRIMARY KEY", "id UNIQUE WHERE part = 0", "id DISTINCT_COUNT > 0")
    project.model("s.a", query, *(f"warning: {check}" for check in checks))
    plain = project.run().values("s.a")
    assert None not in plain
    monkeypatch.setattr(whole, "LARGE", 0)
    monkeypatch.setattr(whole, "HASHED", range(10**6))
    monkeypatch.setattr(whole, "_PROBED_ROWS", 50)
    assert project.run("--force").values("s.a") == plain


@pytest.mark.parametrize("qualifier", ["", "OVER LAST 1d OF day", "BY day"])
def test_many_distinct_counts_are_the_same_in_several_scans(project, monkeypatch, qualifier):
    cells = ", ".join(f"'v' || i % {n} AS c{n}" for n in range(2, 9))
    checks = [f"warning: c{n} DISTINCT_COUNT > 0 {qualifier}" for n in range(2, 9)]
    project.model("s.a", f"SELECT DATE '2024-01-01' + (i // 20)::INT AS day, {cells} FROM range(60) t(i)", *checks)
    monkeypatch.setattr(scan, "_MAX_DISTINCTS", 3)
    assert project.run().values("s.a") == list(range(2, 9))
