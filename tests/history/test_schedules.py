"""On any schedule, a warning's readiness counts the windows for which the same check, as an audit, rolls back."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from tests.harness import Project
from tests.seeds import seeds

pytestmark = pytest.mark.seeded

SEEDS = seeds(4)
HOURS_BETWEEN_RUNS = {"nightly": 24, "twice a day": 12, "every six hours": 6, "hourly": 1}
QUERY = "SELECT * FROM read_csv('feed.csv', columns = {id: 'INT', ts: 'TIMESTAMPTZ', shop: 'TEXT', x: 'DOUBLE'})"
# In Oslo the clocks change during the first night of each.
STARTS = (datetime(2026, 3, 28, 23, tzinfo=UTC), datetime(2026, 10, 24, 22, tzinfo=UTC))


def draw_checks(step):
    window, rows = ("1h", 2) if step == 1 else ("1d", 48)
    checks = (f"row_count BETWEEN {0.7 * rows:g} AND {1.3 * rows:g}", "mean(x) BETWEEN 5 AND 20", "max(x) < 100")
    return [
        *(f"{check} OVER LAST {window} OF ts" for check in (*checks, "x NOT NULL ALLOW 10%")),
        f"row_count >= {rows / 4:g} OVER LAST {window} OF ts BY shop",
    ]


def draw_runs(rng, step):
    """Each run's time and new rows. The first brings a clean week. Later loads can be lost, late, doubled or wrong."""
    start = rng.choice(STARTS) - timedelta(hours=2 * step)
    batches = step == 24 and rng.random() < 0.5

    def load(end):
        if batches:
            return [(end - timedelta(hours=3), "ab"[n % 2], 10) for n in range(48)]
        return [(end - timedelta(minutes=30 * n + 15), "ab"[n % 2], 10) for n in range(2 * step)]

    yield start, [row for n in range(7 * 24 // step) for row in load(start - timedelta(hours=n * step))]
    late = []
    for number in range(1, 9):
        now = start + timedelta(hours=number * step)
        rows, arrived, late = load(now), late, []
        match rng.choice(["whole"] * 4 + ["lost", "late", "doubled", "cents", "nulls", "one shop"]):
            case "lost":
                rows = []
            case "late":
                rows, late = rows[::3], rows[1::3] + rows[2::3]
            case "doubled":
                rows *= 2
            case "cents":
                rows = [(at, shop, 100 * x) for at, shop, x in rows]
            case "nulls":
                rows = [(at, shop, "") for at, shop, _ in rows]
            case "one shop":
                rows = [row for row in rows if row[1] == "a"]
        yield now + timedelta(minutes=rng.randrange(5, 20)), rows + arrived


@pytest.mark.file_only
@pytest.mark.parametrize("seed", SEEDS)
def test_a_warning_fires_on_the_windows_for_which_an_audit_rolls_back(tmp_path, seed):
    rng, project = random.Random(seed), Project(tmp_path)
    step = [*HOURS_BETWEEN_RUNS.values()][seed % len(HOURS_BETWEEN_RUNS)]
    checks, kind = draw_checks(step), rng.choice([(), ("kind: append", "unique_key: id")])
    project.write("config/zone.sql", "SET TimeZone = 'Europe/Oslo';")
    project.model("s.warned", QUERY, *kind, *(f"warning: {check}" for check in checks))
    project.model("s.audited", QUERY, *kind, *(f"audit: {check}" for check in checks))
    feed, rolled_back = [], {check: set() for check in checks}
    for now, rows in draw_runs(rng, step):
        feed += rows
        lines = (f"{n},{at.isoformat()},{shop},{x}\n" for n, (at, shop, x) in enumerate(feed))
        project.write("feed.csv", "id,ts,shop,x\n" + "".join(lines))
        audited = project.run("--now", now.isoformat())["s.audited"]
        assert audited["status"] in {"ok", "failed"}, audited
        failing = [check for check in audited["checks"] if check["status"] == "fail"]
        for check in audited["checks"]:  # with the failures that pass only because an earlier acceptance carries on
            rolled_back[check["text"]] |= {moment(failure["window"]) for failure in check["failures"]}
        if failing:  # as its owner would, so that the loads go on
            accepts = [word for check in failing for word in ("--accept", check["line"])]
            assert project.run("s.audited", "--now", now.isoformat(), *accepts).code == 0

    points, status = project.json("history", "s.warned"), project.call("status", "s.warned").stdout
    for check, windows in rolled_back.items():
        observed = [moment(point["at"]) for point in points if point["text"] == check]
        assert len(observed) == len(set(observed))
        assert {moment(point["at"]) for point in points if point["text"] == check and point["breach"]} == windows, check
        assert f"fired on {len(windows)} of {len(observed)}" in status


def moment(text):
    return datetime.fromisoformat(text).astimezone(UTC)
