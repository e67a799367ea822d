from datetime import UTC, datetime

import pytest

from ondatra_tui.advice.proposals import Width, choose_width

SALES = """SELECT DATE '2026-01-01' + day::INT AS d, shop, ['web', 'till'][1 + i % 2] AS channel,
    (8 + hash(day, shop, i) % 4000 / 1000)::DOUBLE AS price, if(hash(i, day) % 10 = 0, NULL, 'x') AS coupon
FROM range({days}) days(day), (VALUES ('north', 120), ('south', 70), ('pier', 25)) shops(shop, n), range(130) rows(i)
WHERE i < n + hash(day, shop) % 5"""


def deliver(project, days, last_day="FROM t"):
    """Writes the sales of so many days, the last of them passed through a query."""
    last = f"DATE '2026-01-01' + {days - 1}"
    sales = f"WITH sales AS ({SALES.format(days=days)}), t AS (FROM sales WHERE d = {last})"
    project.sql(f"COPY ({sales} FROM sales WHERE d < {last} UNION ALL ({last_day})) TO '{project.root}/sales.parquet'")


def suggested(project, query, *directives):
    project.model("s.t", query, *directives)
    return [line["text"] for line in project.json("suggest", "s.t")]


def test_suggestions_are_ready_at_once_and_catch_each_kind_of_fault(project):
    deliver(project, 60)
    project.model("s.t", "FROM 'sales.parquet'")
    lines = project.json("suggest", "s.t", "--write")
    assert len(lines) <= 16 and {line["readiness"] for line in lines} == {"ready"}
    assert lines[0]["catches"].startswith(f"a drop of {lines[0]['smallest_drop']}%")
    assert {project.json("tune", "s.t", line)[0]["readiness"] for line in range(1, len(lines) + 1)} == {"ready"}
    faults = {
        "FROM t": None,
        "FROM t WHERE shop <> 'pier'": "BY shop",
        "FROM t UNION ALL FROM t": "UNIQUE",
        "SELECT * REPLACE (price * 1.6 AS price) FROM t": "mean(price)",
        "SELECT * REPLACE (NULL AS price) FROM t": "NOT NULL",
        "SELECT * REPLACE (NULL AS coupon) FROM t": "NULL_PERCENT",
        "SELECT * REPLACE (upper(shop) AS shop) FROM t": "shop IN",
    }
    for fault, catcher in faults.items():
        deliver(project, 61, fault)
        failed = [check["text"] for check in project.run("--dry-run")["s.t"]["checks"] if check["status"] != "pass"]
        assert any(catcher in text for text in failed) if catcher else not failed, fault


def test_suggestions_pass_today_are_not_noisy_and_are_not_repeated(project):
    awkward = """d AS "over", i AS id, 5 + i % 7 AS "unit price", ['it''s', 'b -- c'][1 + i % 2] AS "where" """
    project.model(
        "s.e", f"SELECT {awkward} FROM (SELECT i, DATE '2026-01-01' + (i // 20)::INT AS d FROM range(1000) t(i))"
    )
    texts = {line["text"] for line in project.json("suggest", "s.e", "--write")}
    assert "id PRIMARY KEY" in texts and len(texts) > 4
    assert set(project.run().checks("s.e")) == {"pass"}
    assert {line["readiness"] for line in project.json("backtest", "s.e")} == {"ready"}
    assert not project.json("suggest", "s.e")


def test_a_key_may_be_composite(project):
    texts = suggested(project, "SELECT i // 3 AS order_id, i % 3 AS line, i % 7 AS size FROM range(300) t(i)")
    assert "(order_id, line) PRIMARY KEY" in texts


def test_a_key_that_is_checked_as_unique_and_not_null_is_not_offered(project):
    def offered(*checks):
        project.model("s.t", "SELECT i AS id FROM range(300) t(i)", *checks)
        return "id PRIMARY KEY" in {line["text"] for line in project.json("suggest", "s.t")}

    assert offered("audit: id UNIQUE")
    assert offered("audit: id UNIQUE WHERE id > 5", "audit: id NOT NULL")
    assert not offered("audit: ID UNIQUE", "audit: id NOT NULL")


def test_columns_that_are_unique_together_only_by_chance_are_no_key(project):
    texts = suggested(project, "SELECT least(i, 298) AS visitor, i % 2 AS page FROM range(300) t(i)")
    assert texts and not any("PRIMARY KEY" in text for text in texts)


def test_a_wide_table_gets_sixteen_checks(project):
    labels = ", ".join(f"'v' || hash(i, {n}) % 2 AS c{n}" for n in range(12))
    assert (
        len(suggested(project, f"SELECT DATE '2026-01-01' + i::INT // 200 AS d, {labels} FROM range(8000) t(i)")) == 16
    )


def test_a_column_that_has_a_check_is_left_out(project):
    assert "b NOT NULL" in suggested(project, "SELECT 1 AS a, 2 AS b", "constraint: a NOT NULL")


def test_monthly_rows_get_windows_of_a_month(project):
    texts = suggested(project, "SELECT DATE '2020-01-01' + to_months(i::INT // 90) AS d FROM range(3600) t(i)")
    assert texts[0] == "row_count AS EXPECTED(4.5) OVER LAST 1mo OF d"


def test_small_counts_get_a_floor_that_catches_an_empty_day(project):
    texts = suggested(project, "SELECT DATE '2026-01-01' + i::INT // 2 AS d FROM range(120) t(i)")
    assert "row_count > 0 OVER LAST 1d OF d" in texts


@pytest.mark.parametrize(
    ("columns", "why"),
    [
        ("'2026-01-01' AS d", "no date or timestamp column"),
        ("DATE '2026-01-01' AS d, DATE '2026-01-02' AS e", "--by: d, e"),
        ("NULL::DATE AS d", "d holds no value"),
    ],
)
def test_it_says_why_it_uses_no_time_column(project, columns, why):
    project.model("s.t", f"SELECT {columns}")
    assert why in project.call("suggest", "s.t").stderr
    assert why in project.json("suggest", "s.t")[0]["note"]


def test_by_chooses_among_time_columns(project):
    project.model("s.t", "SELECT DATE '2026-01-01' AS d, DATE '2026-01-02' AS e, 1 AS n")
    assert project.json("suggest", "s.t", "--by", "E")[0]["text"] == "row_count AS EXPECTED OVER LAST 1d OF e"
    assert "takes a date" in project.call("suggest", "s.t", "--by", "n").stderr


@pytest.mark.parametrize(
    ("scores", "essential", "width"),
    [
        ([1] * 60, False, 4),
        ([1] * 20, False, 5),
        ([7, *[1] * 59], False, 7.5),
        ([7, *[1] * 199], False, 4),
        ([*[1] * 199, 7], False, 7.5),
        ([40, *[1] * 59], False, None),
        ([40, *[1] * 59], True, 4),
    ],
)
def test_a_width_passes_ordinary_windows_and_is_not_stretched_by_an_incident(scores, essential, width):
    assert choose_width(scores, Width(1.6, 4, 12, essential)) == width


def test_a_suggested_list_names_the_new_spelling_as_the_cause(project):
    deliver(project, 20)
    project.model("s.t", "FROM 'sales.parquet'")
    project.json("suggest", "s.t", "--write")
    deliver(project, 21, "SELECT * REPLACE (replace(shop, 'pier', 'Pier') AS shop) FROM t")
    (check,) = (check for check in project.run()["s.t"]["checks"] if check["text"].startswith("shop IN"))
    assert (check["causes"][0]["column"], check["causes"][0]["value"]) == ("shop", "Pier")


@pytest.mark.parametrize(
    ("rows", "amount", "has_mean"),
    [
        (200, "exp(3 + hash(i) % 1000 / 250)", False),
        (100, "500 + hash(i) % 1000 / 10", True),
        (5000, "if(hash(i, 1) % 100 = 0, 5 + hash(i) % 1000 / 10, NULL)", False),
        (5000, "if(i % 100 % 7 = 3, NULL, 500 + hash(i) % 1000 / 10)", False),
    ],
    ids=["a few scattered values", "one steady value", "mostly NULL", "NULL on one day a week"],
)
def test_a_mean_of_sparse_values_is_suggested_only_if_it_is_of_use(project, rows, amount, has_mean):
    query = f"SELECT DATE '2026-01-01' + (i % 100)::INT AS d, {amount} AS amount FROM range({rows}) t(i)"
    assert any(text.startswith("mean") for text in suggested(project, query)) == has_mean


@pytest.mark.parametrize(("lag", "weekdays", "limit"), [(1, 7, "2d"), (2, 7, "3d"), (9, 7, None), (1, 5, "4d")])
def test_a_table_that_is_current_gets_a_freshness_check(project, lag, weekdays, limit):
    today = f"DATE '{datetime.now(UTC).date()}'"
    texts = suggested(project, f"SELECT {today} - {lag} - i::INT AS d FROM range(60) t(i) WHERE i % 7 < {weekdays}")
    assert [text for text in texts if "freshness" in text] == ([f"freshness(d, {limit})"] if limit else [])


def test_a_table_with_a_row_for_each_segment_and_day_gets_a_range_for_each_measure(project):
    query = """SELECT DATE '2026-01-01' + d::INT AS day, store, 200 + store + hash(d, store) % 20 AS visits,
        10000 * store + 100 * d + hash(store, d) % 9 - if(d = 59 AND store = 3, {fall}, 0) AS members
        FROM range(60) t(d), range(1, 9) u(store) WHERE (d, store) <> (59, {missing})"""
    project.model("s.t", "FROM 't.parquet'")

    def failing(**fault):
        project.sql(f"COPY ({query.format(**{'fall': 0, 'missing': 0} | fault)}) TO '{project.root}/t.parquet'")
        checks = project.run("--dry-run")["s.t"]["checks"]
        return {check["text"].split()[0]: check["group"] for check in checks if check["status"] != "pass"}

    failing()
    assert "(day, store) PRIMARY KEY" in {line["text"] for line in project.json("suggest", "s.t", "--write")}
    assert failing() == {}
    assert failing(fall=500) == {"sum(members)": {"store": 3}}
    assert failing(missing=5)["row_count"] == {"store": 5}


@pytest.mark.parametrize("measure", ["i * 977", "i % 97", "hash(i) % 100000"])
def test_a_measure_is_no_key_nor_part_of_one(project, measure):
    query = f"SELECT DATE '2026-01-01' + i::INT // 10 AS d, {measure} AS cases FROM range(400) t(i)"
    assert not any("PRIMARY KEY" in text for text in suggested(project, query))


def test_a_measure_that_rises_evenly_is_not_taken_for_a_row_number(project):
    query = "SELECT DATE '2026-01-01' + i::INT // 3 AS d, 'S' || i % 3 AS store, 100 + i AS visits FROM range(90) t(i)"
    assert "(d, store) PRIMARY KEY" in suggested(project, query)


def test_ids_whose_hashes_collide_are_a_key(project):
    query = "SELECT printf('ORD-%04d-LN-%04d', i // 6, i % 6) AS id FROM range(6000) t(i)"
    assert "id PRIMARY KEY" in suggested(project, query)


def test_a_flag_or_a_rare_value_need_not_come_every_day(project):
    query = """SELECT DATE '2026-01-01' + i::INT // 100 AS d, i % 3 = 0 AS cancelled,
        if(i % 4 = 0, 'Y', 'N') AS refunded,
        if(i % 50 = 0, 'late', 'ok') AS state, ['a', 'b'][1 + i % 2] AS shop FROM range(4000) t(i)"""
    assert [text.split()[0] for text in suggested(project, query) if "NOT_CONSTANT" in text] == ["shop"]
