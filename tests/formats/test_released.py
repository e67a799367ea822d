"""Every release opens what earlier ones wrote. `make.py` tells what is in an archive."""

import re
import shutil
import zipfile
from pathlib import Path

import pytest

from ondatra_tui.history.database import FORMAT as HISTORY_FORMAT
from ondatra_tui.store.state.model_state import FORMAT as DATABASE_FORMAT
from tests.formats.make import ACCEPTED_AT, deliver
from tests.history.test_evidence import assert_shortcuts_equal_replays

pytestmark = pytest.mark.file_only

ARCHIVES = sorted(Path(__file__).parent.glob("*.zip"))
ROWS = {"raw.orders": 126, "raw.log": 126, "raw.days": 126, "raw.shops": 3, "mart.recent": 33, "mart.totals": 3}
ALL_OK = dict.fromkeys(ROWS, "ok")


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.stem)
def unpacked(request, project):
    with zipfile.ZipFile(request.param) as archive:
        archive.extractall(project.root)
    return project


@pytest.fixture
def old(unpacked):
    """The archive without the models whose verdicts depend on the clock."""
    shutil.rmtree(unpacked.root / "models/accepted")
    return unpacked


def orders(last_day):
    """As (id, day of the year, shop, amount)."""
    return [
        (day * 10 + n, day, shop, (500 if day == 42 else 10) + n)
        for day in range(1, last_day + 1)
        for n, shop in enumerate("abc")
    ]


def assert_loaded_once(project, last_day):
    for table in ("raw.orders", "raw.log", "raw.days"):
        assert project.sql(f"SELECT id, dayofyear(day), shop, amount FROM {table} ORDER BY id") == orders(last_day)
    assert project.sql("SELECT shop, dayofyear(last_day) FROM raw.shops ORDER BY 1") == [
        (shop, last_day) for shop in "abc"
    ]
    totals = [(shop, sum(row[3] for row in orders(last_day) if row[2] == shop)) for shop in "abc"]
    assert project.sql("FROM mart.totals ORDER BY 1") == totals
    assert project.column("SELECT count(*) FROM mart.recent") == [3 * (last_day - 31)]


def test_the_present_formats_have_an_archive():
    assert f"database-{DATABASE_FORMAT}-history-{HISTORY_FORMAT}" in [archive.stem for archive in ARCHIVES]


def test_the_files_hold_no_path_of_the_machine_that_wrote_them(old):
    for name in ("ondatra.duckdb", ".ondatra/history.sqlite"):
        assert re.findall(rb"/(?:tmp|home|Users|var)/", (old.root / name).read_bytes()) == []


def test_the_rows_are_whole(old):
    assert_loaded_once(old, 42)
    assert {line["model"]: line["rows"] for line in old.json("status")} == ROWS


def test_the_next_run_holds_nothing_and_writes_nothing(old):
    report = old.run()
    assert report.statuses() == ALL_OK
    assert report.written() == set()
    assert report.checks("raw.orders") == ["pass", "accepted", "fail"]
    assert_loaded_once(old, 42)


def test_a_new_day_is_loaded_once_and_extends_the_history(old):
    deliver(old, [43])
    assert old.run("raw.orders").checks("raw.orders") == ["pass", "fail", "pass"]  # an acceptance lasts for one write
    assert old.run("raw.orders", "--accept", "max").code == 0
    assert old.run().statuses() == ALL_OK
    assert_loaded_once(old, 43)
    assert [point["value"] for point in old.json("history", "raw.orders", "mean")] == [11] * 41 + [501, 11]


def test_the_backtest_and_the_incidents_are_kept(old):
    old.run()
    means = old.json("history", "raw.orders", "mean")
    assert [point["reconstructed"] for point in means] == [True] * 39 + [False] * 3
    assert [point["at"][:10] for point in means if point["incident"]] == ["2024-01-15", "2024-02-11"]


@pytest.mark.parametrize("model", ["accepted.volume", "accepted.fresh"])
def test_an_accepted_audit_stays_accepted(unpacked, model):
    report = unpacked.run(model, "--now", ACCEPTED_AT)
    assert (report.code, report.checks(model), report.written()) == (0, ["accepted"], set())


@pytest.mark.parametrize("model", ["accepted.volume", "accepted.fresh"])
def test_an_acceptance_outlasts_a_rebuild_with_the_same_rows(unpacked, model):
    report = unpacked.run(model, "--force", "--now", ACCEPTED_AT)
    assert (report.code, report.checks(model), report.written()) == (0, ["accepted"], {model})


def test_the_rollback_is_kept(old):
    largest = old.json("history", "raw.orders", "max")
    assert [(point["value"], point["rolled_back"]) for point in largest[-4:]] == [
        (12, False),
        (12, True),
        (12, False),
        (502, False),
    ]


def test_a_warning_is_as_ready_as_it_was(old):
    [tuned] = old.json("tune", "raw.orders", "mean")
    assert (tuned["readiness"], tuned["observations"], tuned["breaches"]) == ("ready", 42, 1)


def test_status_counts_the_observations_that_a_replay_finds(old):
    assert [bool(replay.fired) for replay in assert_shortcuts_equal_replays(old, "raw.orders")] == [True] * 3
    assert [len(replay.fired) for replay in assert_shortcuts_equal_replays(old, "mart.totals")] == [0]


def test_a_table_that_another_program_changed_since_is_noticed(old):
    old.sql("UPDATE mart.totals SET shop = 'z' WHERE shop = 'a'")
    assert old.run().written() == {"mart.totals"}
    assert_loaded_once(old, 42)
