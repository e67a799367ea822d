"""Random pipelines get a bad day and restate it. They then equal a twin that got the right day, or nothing changed.

For a longer search: ONDATRA_TEST_HISTORIES=200 pytest -s tests/write/test_restate_twins.py
"""

import random

import pytest

from tests.harness import Project
from tests.seeds import seeds
from tests.write.days import FILES, LAST, archive, restate, write_rows

pytestmark = pytest.mark.seeded

SEEDS = seeds(4)
DAYS = 7
ROW_KINDS = [
    ("kind: append", "unique_key: id", "incremental: d"),
    ("kind: append", "incremental: d"),
    ("kind: merge", "unique_key: id", "incremental: d"),
    ("kind: merge", "unique_key: id"),
    ("kind: partition", "group_key: d"),
]


def day_kinds(key):
    return [
        ("kind: append", f"unique_key: {key}", "incremental: d"),
        ("kind: append", "incremental: d"),
        ("kind: merge", f"unique_key: {key}", "incremental: d"),
        ("kind: partition", "group_key: d"),
        ("kind: table",),
        ("kind: view",),
    ]


def with_filter(rng, query, directives):
    filters = [f"d > {LAST}", f"d >= {LAST}", f"d >= {LAST}::DATE - 1", "true"]
    return f"FROM ({query}) WHERE {rng.choice(filters)}" if "incremental: d" in directives else query


def random_models(rng):
    """Each model is a name, a query and its directives."""
    models, source = [], FILES
    if rng.random() < 0.2:
        models, source = [("staged", FILES, (rng.choice(["kind: view", "kind: table"]),))], "FROM staged"
    directives = (*rng.choice(ROW_KINDS), *rng.choice([(), ("quarantine: v > 0 ALLOW 100",)]))
    models.append(("raw", with_filter(rng, source, directives), directives))
    rows, days = ["raw"], []
    for name in (f"m{n}" for n in range(rng.randint(3, 5))):
        of_rows, of_any = rng.choice(rows), rng.choice(rows + days)
        shape = rng.choice(["rows", "daily", "grouped", "monthly", "rolling", "total"])
        if shape == "rows":
            query = f"SELECT id, d, g, v * 1.1::DOUBLE AS v FROM {of_rows} WHERE v < 500"
            directives = rng.choice([*ROW_KINDS, ("kind: view",), ("kind: table",)])
            rows.append(name)
        elif shape in {"daily", "grouped"}:
            key, table = ("d", of_any) if shape == "daily" else ("d, g", of_rows)
            query = f"SELECT {key}, sum(v) AS v, count(*) AS n FROM {table} GROUP BY ALL"
            directives = rng.choice(day_kinds(key))
            days.append(name)
        elif shape == "rolling":
            week = "sum(sum(v)) OVER (ORDER BY d RANGE INTERVAL 2 DAY PRECEDING)"
            query, directives = f"SELECT d, {week} AS v FROM {of_any} GROUP BY d", rng.choice(day_kinds("d"))
            days.append(name)
        elif shape == "monthly":
            query = f"SELECT date_trunc('month', d) AS m, sum(v) AS v FROM {of_any} GROUP BY ALL"
            directives = rng.choice([("kind: merge", "unique_key: m"), ("kind: partition", "group_key: m"), ()])
        else:
            query, directives = f"SELECT sum(v) AS v FROM {of_any}", ()
        if any(kind in directives for kind in ("kind: append", "kind: partition")) and rng.random() < 0.2:
            directives = (*directives, "quarantine: v < 400 ALLOW 100") if shape != "monthly" else directives
        models.append((name, with_filter(rng, query, directives), directives))
    return models


def spoiled(rng, rows):
    some = rng.sample(rows, 2)
    return rng.choice(
        [
            [(id_, n, g, v * 16) for id_, n, g, v in rows],
            [(id_, n, "x", v) if (id_, n, g, v) in some else (id_, n, g, v) for id_, n, g, v in rows],
            [(id_, n, g, -v) if (id_, n, g, v) in some else (id_, n, g, v) for id_, n, g, v in rows],
            [row for row in rows if row not in some],
            [*rows, *((f"{id_}x", n, g, v) for id_, n, g, v in some)],
            [],
        ]
    )


def contents(project, models):
    aside = project.column("SELECT table_name FROM duckdb_tables() WHERE starts_with(table_name, 'quarantine/')")
    tables = [*(name for name, _, _ in models if name != "staged"), *(f'_ondatra."{name}"' for name in aside)]
    return {name: project.sql(f"SELECT * REPLACE (round(v, 6) AS v) FROM {name} ORDER BY ALL") for name in tables}


@pytest.mark.parametrize("seed", SEEDS)
def test_every_table_ends_as_in_a_twin_that_got_the_right_day(project, tmp_path, seed):
    rng, twin = random.Random(seed), Project(tmp_path / "twin")
    models, bad = random_models(rng), rng.randrange(1, DAYS)
    values = [rng.choice([-1, *range(1, 30)]) for _ in range(40)]
    right = [[(f"r{n}-{i}", n, "ab"[i % 2], values[n * 5 + i]) for i in range(5)] for n in range(DAYS + 1)]
    for each in (project, twin):
        for name, query, directives in models:
            each.model(name, query, *directives)
    for n in range(DAYS):
        write_rows(twin, n, right[n])
        write_rows(project, n, spoiled(rng, right[n]) if n == bad else right[n])
        if n == DAYS - 1 or rng.random() < 0.4:
            assert twin.run().code == 0
            only_raw = n == DAYS - 1 and rng.random() < 0.2 and (project.root / ".ondatra").exists()
            project.run(*(["raw"] if only_raw else []))
    archived = [n for n in range(DAYS - 2) if n != bad and rng.random() < 0.5]
    for each in (project, twin):
        archive(each, *archived)
    write_rows(project, bad, right[bad])
    if rng.random() < 0.3:
        project.run()

    before, report = contents(project, models), restate(project, "raw", bad)
    if "no longer gives" in (report["main.raw"]["message"] or ""):
        assert contents(project, models) == before
        report = restate(project, "raw", bad, "--discard")
    if report.code:
        assert contents(project, models) == before
        pytest.skip(f"refused: {[line['message'] for line in report.values() if line['status'] == 'held']}")
    for name, line in report.items():  # a run before the restatement can leave a key that has since left its source
        if any("--discard" in note for note in line["notes"]):
            assert restate(project, name, bad, "--discard").code == 0
    for each in (project, twin):
        write_rows(each, DAYS, right[DAYS])
        assert each.run().code == 0
    assert contents(project, models) == contents(twin, models), models
