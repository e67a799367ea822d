"""A project that was in trouble under an earlier release opens whole. `make_troubled.py` tells what is in it."""

import json
import zipfile

import pytest

from tests.formats.make_troubled import FOLDER, HOLIDAY, LAST_DAY, day, deliver, morning_after, run_and_tell

pytestmark = pytest.mark.file_only

VERDICTS = {
    "raw.sales": ("ok", 848, ["pass", "fail", "pass"]),
    "mart.copy": ("ok", 848, ["pass"]),
    "mart.large": ("ok", 848, ["fail"]),
    "mart.seen": ("ok", 848, ["pass"]),
    "mart.shops": ("ok", 848, ["pass"]),
    "mart.stuck": ("failed", 823, ["fail"]),
}


@pytest.fixture(params=sorted(FOLDER.glob("*.zip")), ids=lambda archive: archive.stem)
def old(request, project):
    with zipfile.ZipFile(request.param) as archive:
        archive.extractall(project.root)
    return project


def verdicts(lines):
    return {line["model"]: (line["status"], line["rows"], [one["status"] for one in line["checks"]]) for line in lines}


def run(project, *args):
    return project.run("--now", morning_after(LAST_DAY), *args)


def test_status_gives_the_same_verdicts_before_any_run(old):
    done = old.call("status", "--json", "--now", morning_after(LAST_DAY))
    assert verdicts(map(json.loads, done.stdout.splitlines())) == VERDICTS


def test_a_run_gives_the_same_verdicts_and_writes_nothing(old):
    report = run(old)
    assert (verdicts(dict.values(report)), report.written()) == (VERDICTS, set())


def test_no_standing_failure_is_announced_again(old):
    assert run_and_tell(old, LAST_DAY)[1] == []
    assert run_and_tell(old, LAST_DAY, "--force")[1] == []


def test_the_quarantine_keeps_its_rows_and_can_release_them(old):
    assert run(old)["raw.sales"]["quarantined"] == 2
    model = old.root / "models/raw/sales.sql"
    model.write_text(model.read_text().replace("amount > 0", "amount > -5"))
    line = run(old, "raw.sales")["raw.sales"]
    assert (line["quarantined"], line["rows"]) == (0, 850)


def test_an_accepted_window_of_a_table_and_of_a_view_tolerates_a_late_row(old):
    deliver(old, HOLIDAY, shops="a", each=1, name="late")
    report = run(old)
    assert [(report[name]["status"], report[name]["rows"]) for name in ("mart.copy", "mart.seen")] == [("ok", 849)] * 2


@pytest.mark.parametrize(("amount", "status"), [(85, "ok"), (120, "failed")])
def test_the_mark_of_a_group_tolerates_a_quarter_more(old, amount, status):
    deliver(old, 42, shops="a", each=1, amount=amount, name="late")
    assert run(old)["mart.shops"]["status"] == status


def test_marked_days_still_count(old):
    [tuned] = old.json("tune", "raw.sales", "shop")
    assert "fired on 4 of 44 (2 incidents)" in tuned["summary"]
    points = old.json("history", "raw.sales", "shop")
    assert [point["at"][:10] for point in points if point["incident"]] == [str(day(15)), str(day(HOLIDAY))]
    assert [point["group"] for point in points if point["breach"]] == [{"shop": "b"}] * 4


def test_an_accepted_failure_is_still_no_noise(old):
    [tuned] = old.json("tune", "mart.copy", "sum")
    assert (tuned["readiness"], tuned["observations"], tuned["breaches"]) == ("ready", 44, 1)


def test_the_ranges_that_were_expected_are_replayed(old):
    points = old.json("history", "raw.sales", "EXPECTED")
    assert str(day(HOLIDAY)) in [point["at"][:10] for point in points if point["breach"]]
    assert old.call("history", "raw.sales", "EXPECTED").exit_code == 0
