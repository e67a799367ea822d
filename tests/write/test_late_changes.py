"""A change to old rows reaches the models downstream that filter on their cursor."""

import pytest

from tests.write.days import BY_DAY, DAILY, FILES, LAST, RAW, day, deliver, restate, write_rows

SEEN_FROM = f"SELECT d, sum(v) AS v, {LAST}::DATE AS since FROM raw WHERE d > {LAST} GROUP BY ALL"


def loaded(project, query, *directives, raw=RAW, days=range(5)):
    project.model("raw", FILES, *raw)
    project.model("daily", query, *directives)
    deliver(project, *days)
    assert project.run().code == 0


def values(project):
    return project.column("SELECT v FROM daily ORDER BY ALL")


def test_a_merge_steps_back_to_its_last_cursor_value_before_a_late_row(project):
    loaded(project, SEEN_FROM, "kind: merge", *BY_DAY, days=[0, 1, 3, 4])
    deliver(project, 3, rows=1, name="late")
    project.run()
    assert project.sql(f"SELECT v, since FROM daily WHERE d = '{day(3)}'") == [(40, day(1))]


def test_nothing_more_is_read_once_a_change_is_taken(project):
    loaded(project, SEEN_FROM, "kind: merge", *BY_DAY)
    deliver(project, 0, rows=1, name="late")
    project.run()
    deliver(project, 5)
    project.run()
    assert project.column("SELECT d FROM daily WHERE since > '2000-01-01'") == [day(5)]


def test_changes_wait_for_a_model_that_does_not_run_with_them(project):
    loaded(project, DAILY, "kind: merge", *BY_DAY)
    for n in (1, 3, 5):
        deliver(project, n, rows=1, name=f"late{n}")
        project.run("raw")
    project.run()
    assert values(project) == [10, 30, 30, 30, 40, 40]


@pytest.mark.parametrize("between", ["view", "table"])
def test_a_correction_passes_through_other_kinds_and_on_to_the_next_merge(project, between):
    project.model("mid", "FROM raw", f"kind: {between}")
    project.model("copy", f"FROM daily WHERE d > {LAST}", "kind: merge", *BY_DAY)
    loaded(project, DAILY.replace("raw", "mid"), "kind: merge", *BY_DAY, raw=("kind: merge", "unique_key: id"))
    deliver(project, 1, v=1)
    project.run()
    assert project.column("SELECT v FROM copy ORDER BY d") == [30, 3, 30, 30, 30]


@pytest.mark.parametrize("cursor", ["moment::DATE", "date_trunc('day', moment)", "strftime(moment, '%Y-%m-%d')"])
def test_a_time_counts_for_its_day_where_the_cursor_has_another_name(project, cursor):
    project.model("raw", f"SELECT id, d + INTERVAL 14 HOUR AS moment, v {FILES}", "kind: append", "unique_key: id")
    query = f"FROM (SELECT {cursor} AS d, sum(v) AS v FROM raw GROUP BY ALL) WHERE d > {LAST}"
    project.model("daily", query, "kind: merge", *BY_DAY)
    deliver(project, 0, 1, 2)
    project.run()
    deliver(project, 1, rows=1, name="late")
    project.run()
    assert project.column("SELECT v FROM daily ORDER BY d") == [30, 40, 30]


def test_a_released_row_reaches_a_merge(project):
    write_rows(project, "odd", [("odd", 1, "a", -5)])
    loaded(project, DAILY, "kind: merge", *BY_DAY, raw=(*RAW, "quarantine: v > 0"))
    project.model("raw", FILES, *RAW, "quarantine: v > -9")
    project.run()
    assert values(project)[0] == 25


def test_a_keyed_append_takes_a_missing_day_and_names_one_that_it_cannot_change(project):
    loaded(project, DAILY, "kind: append", *BY_DAY, days=[0, 2, 3, 4])
    deliver(project, 1)
    deliver(project, 3, rows=1, name="late")
    note = project.run()["main.daily"]["notes"][-1]
    assert note == f"cannot take a change to {day(3)}; `ondatra-tui restate main.daily {day(3)}` does"
    assert values(project) == [30] * 5
    restate(project, "daily", 3)
    assert values(project) == [30, 30, 30, 30, 40]


def test_an_append_without_a_key_is_not_stepped_back_and_says_so(project):
    loaded(project, DAILY, "kind: append", "incremental: d")
    deliver(project, 2, rows=1, name="late")
    line = project.run()["main.daily"]
    assert (line["status"], values(project)) == ("ok", [30] * 5)
    assert f"restate main.daily {day(2)}`" in line["notes"][0]


def test_an_append_whose_filter_leaves_room_takes_a_late_row_without_a_word(project):
    loaded(project, f"FROM raw WHERE d >= {LAST}::DATE - 2", "kind: append", "incremental: d")
    deliver(project, 3, rows=1, name="late")
    line = project.run()["main.daily"]
    assert (line["rows"], line["notes"]) == (16, [])


def test_a_load_never_steps_back_past_a_forward_only(project):
    loaded(project, DAILY, "kind: merge", *BY_DAY, days=range(3))
    project.model("daily", DAILY.replace("sum(v)", "2 * sum(v)"), "kind: merge", *BY_DAY)
    deliver(project, 3, 4)
    project.run("daily", "--forward-only")
    deliver(project, 1, rows=1, name="early")
    deliver(project, 3, rows=1, name="late")
    line = project.run()["main.daily"]
    assert project.column("SELECT v FROM daily ORDER BY d") == [30, 30, 30, 80, 60]
    assert f"restate main.daily {day(1)} {day(2)}`" in line["notes"][-1]


def test_a_late_row_that_comes_with_an_edit_reaches_a_merge(project):
    loaded(project, DAILY, "kind: merge", *BY_DAY, days=range(3))
    deliver(project, 1, rows=1, name="late")
    project.model("raw", f"SELECT *, 1 AS more {FILES}", *RAW)
    project.run()
    assert values(project) == [30, 30, 40]


def test_of_several_time_columns_the_one_that_the_query_names_counts(project):
    project.model("raw", f"SELECT id, d + 9 AS shipped, d AS sold, v {FILES}", "kind: append", "unique_key: id")
    query = f"SELECT sold AS d, sum(v) AS v FROM raw WHERE sold > {LAST} GROUP BY ALL"
    project.model("daily", query, "kind: merge", *BY_DAY)
    deliver(project, 0, 1, 2)
    project.run()
    deliver(project, 1, rows=1, name="late")
    project.run()
    assert values(project) == [30, 30, 40]


@pytest.mark.parametrize(
    "kind", [("kind: append",), ("kind: append", "unique_key: p"), ("kind: merge", "unique_key: p")]
)
@pytest.mark.parametrize("period", ["date_trunc('week', d)::DATE", "date_trunc('month', d)", "d::VARCHAR"])
def test_a_late_row_is_taken_or_the_note_has_a_command_that_takes_it(project, period, kind):
    query = f"FROM (SELECT {period} AS p, sum(v) AS v FROM raw GROUP BY ALL) WHERE p > {LAST}"
    loaded(project, query, *kind, "incremental: p", days=[4, 11, 40])
    deliver(project, 4, rows=1, name="late")
    for note in project.run()["main.daily"]["notes"][-1:]:
        project.json(*note.split("`")[1].split()[1:])
    assert sum(values(project)) == 100


def test_a_change_that_a_restatement_took_first_gets_no_note(project):
    loaded(project, DAILY, "kind: append", "incremental: d")
    deliver(project, 2, rows=1, name="late")
    restate(project, "daily", 2)
    assert (project.run()["main.daily"]["notes"], values(project)) == ([], [30, 30, 30, 30, 40])


@pytest.mark.parametrize(
    ("raw", "cursor"),
    [
        ("(d + INTERVAL 2 HOUR)::TIMESTAMPTZ AS moment", "(moment AT TIME ZONE 'America/New_York')::DATE AS"),
        ("d", "raw.d - 2 AS"),
        ("d", "d - 2"),
        ("d", "date_trunc('week', d)::DATE AS"),
        ("epoch(d) AS seconds", "to_timestamp(seconds)::DATE AS"),
    ],
)
def test_a_cursor_that_is_computed_from_a_row_steps_back_before_what_it_gives(project, raw, cursor):
    project.model("raw", f"SELECT id, {raw}, v {FILES}", "kind: append", "unique_key: id")
    whole = f"FROM (SELECT {cursor} d, sum(v) AS v FROM raw GROUP BY 1)"
    project.model("daily", f"{whole} WHERE d > {LAST}", "kind: merge", *BY_DAY)
    deliver(project, *range(20))
    project.run()
    deliver(project, 9, rows=1, name="late")
    assert project.run()["main.daily"]["notes"] == []
    assert project.sql("FROM daily ORDER BY d") == project.sql(f"{whole} ORDER BY d")


def test_a_cursor_is_computed_through_the_names_that_models_in_between_give(project):
    project.model("raw", f"SELECT id, d + INTERVAL 2 HOUR AS moment, v {FILES}", "kind: append", "unique_key: id")
    project.model("staged", "SELECT r.moment - INTERVAL 5 HOUR AS local, v FROM raw r", "kind: view")
    whole = "FROM (SELECT s.local::DATE AS d, sum(v) AS v FROM staged s GROUP BY 1)"
    project.model("daily", f"{whole} WHERE d > {LAST}", "kind: merge", *BY_DAY)
    deliver(project, *range(5))
    project.run()
    deliver(project, 2, rows=1, name="late")
    project.run()
    assert project.column("SELECT v FROM daily ORDER BY d") == [30, 30, 40, 30, 30]


def test_a_cursor_of_numbers_may_be_computed_under_the_name_of_its_column(project):
    project.model("raw", f"SELECT v {FILES}", "kind: append")
    query = f"FROM (SELECT v - 100 AS v FROM raw) WHERE v > {LAST}"
    project.model("daily", query, "kind: merge", "unique_key: v", "incremental: v", "incremental_initial: 0")
    for number in (101, 103, 102):
        deliver(project, number, rows=1, v=number)
        project.run()
    assert values(project) == [1, 2, 3]


def with_a_late_number(project, query, *kind):
    """Load the numbers 1, 3 and 4, and then 2, from a model with no cursor and no time. Return each load's notes."""
    project.model("raw", f"SELECT v AS id {FILES}", "kind: append")
    project.model("renamed", "SELECT id AS v FROM raw", "kind: view")
    project.model("hidden", "SELECT id AS n FROM raw", "kind: view")
    project.model("daily", query, *kind, "incremental: v", "incremental_initial: 0")
    notes = []
    for id_ in (1, 3, 4, 2):
        deliver(project, id_, rows=1, v=id_)
        notes.append(project.run()["main.daily"]["notes"])
    return notes


@pytest.mark.parametrize(
    ("query", "since"),
    [
        (f"SELECT id::INT AS v, {LAST}::INT AS since FROM raw WHERE id > {LAST}", [0, 1, 1, 1]),
        (f"SELECT max(id) v, {LAST}::INT AS since FROM raw WHERE true AND id > {LAST} GROUP BY id", [0, 1, 1, 1]),
        (
            f"FROM (SELECT {LAST}::INT AS since, coalesce(r.id, 0) * 10 AS v FROM raw r) WHERE v > {LAST}",
            [0, 10, 10, 10],
        ),
        (f"SELECT v, {LAST}::INT AS since FROM renamed WHERE v > {LAST}", [0, 1, 1, 1]),
        (f"SELECT n AS v, {LAST}::INT AS since FROM hidden WHERE n > {LAST}", [0, 1, 1, 1]),
        (f"SELECT n AS v, {LAST}::INT AS since FROM raw AS t(n) WHERE n > {LAST}", [0, 0, 0, 0]),
    ],
)
def test_a_cursor_of_numbers_steps_back_as_far_as_its_expression_says_or_else_to_the_start(project, query, since):
    assert with_a_late_number(project, query, "kind: merge", "unique_key: v") == [[]] * 4
    assert project.column("SELECT since FROM daily ORDER BY v") == since


def test_an_append_without_a_key_gets_a_note_only_when_a_number_is_late(project):
    notes = with_a_late_number(project, f"SELECT id + 0 AS v FROM raw WHERE id + 0 > {LAST}", "kind: append")
    assert notes == [[], [], [], ["may have missed a change to old rows upstream; --full-refresh takes it"]]


def test_an_append_without_a_key_gets_that_note_on_every_load_if_its_cursor_cannot_be_computed(project):
    notes = with_a_late_number(project, f"SELECT n AS v FROM raw AS t(n) WHERE n > {LAST}", "kind: append")
    assert list(map(len, notes)) == [0, 1, 1, 1]


def test_a_key_that_a_correction_took_away_gets_a_note_with_the_command_that_removes_it(project):
    query = DAILY.replace("SELECT d,", "SELECT d, g,")
    write_rows(project, "odd", [("odd", 1, "x", 10)])
    loaded(project, query, "kind: merge", "unique_key: d, g", "incremental: d", raw=("kind: merge", "unique_key: id"))
    write_rows(project, "odd", [("odd", 1, "a", 10)])
    (note,) = project.run()["main.daily"]["notes"]
    assert (f"keeps keys of {day(1)} that its query no longer gives" in note, sum(values(project))) == (True, 170)
    assert "deleted no key" in restate(project, "raw", 1)["main.daily"]["notes"][0]
    project.json(*note.split("`")[1].split()[1:])
    assert values(project) == [30, 30, 30, 30, 40]


@pytest.mark.parametrize("directives", [(), ("incremental: updated",)])
@pytest.mark.parametrize("cursor", ["r.placed::DATE AS", "(placed AT TIME ZONE 'America/Lima')::DATE"])
def test_a_late_row_counts_for_the_day_that_the_cursor_makes_of_it(project, directives, cursor):
    times = "(d + INTERVAL 2 HOUR)::TIMESTAMPTZ AS placed, d + v::INT AS updated"
    project.model("raw", f"SELECT id, v, {times} {FILES}", "kind: merge", "unique_key: id", *directives)
    query = f"SELECT {cursor} d, sum(v) AS v, max(updated) AS updated FROM raw r WHERE d > {LAST} GROUP BY ALL"
    project.model("daily", query, "kind: merge", *BY_DAY)
    deliver(project, *range(5), v=1)
    project.run()
    deliver(project, 2, rows=1, v=9, name="late")
    assert project.run()["main.daily"]["notes"] == []
    assert project.column("SELECT v FROM daily ORDER BY d") == [3, 3, 12, 3, 3]
