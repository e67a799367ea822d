"""Random histories of a feed, judged by every kind of model and by the rules of docs/windows.md in plain Python."""

import random
from datetime import date, timedelta
from typing import NamedTuple

import pytest

from tests.seeds import seeds

pytestmark = pytest.mark.seeded

START = date(2026, 3, 2)
SEEDS = seeds(2)
MODELS = {
    "s.table": ("kind: table",),
    "s.view": ("kind: view",),
    "s.append": ("kind: append", "unique_key: id"),
    "s.external": ("kind: external", "table: main.outside"),
}


class Row(NamedTuple):
    id: int
    day: int | None
    shop: str
    v: int


class Audit(NamedTuple):
    """`value` gives None where an empty window is skipped. A value passes from `limit` up if `low`, or else below."""

    text: str
    value: object
    limit: int
    low: bool = False
    by_shop: bool = False

    def fails(self, value):
        return value is not None and (value < self.limit if self.low else value >= self.limit)

    def within(self, value, mark):
        return mark is not None and (mark - value if self.low else value - mark) <= abs(mark) / 4


def audits(highest):
    return [
        Audit("row_count >= 4", len, 4, low=True),
        Audit(f"max(v) < {highest}", lambda rows: max((row.v for row in rows), default=None), highest),
        Audit("sum(v) >= 15", lambda rows: sum(row.v for row in rows), 15, low=True, by_shop=True),
        Audit("v > 0", lambda rows: sum(row.v <= 0 for row in rows) if rows else None, 1),
    ]


def on(rows, day, shop=None):
    return [row for row in rows if row.day == day and shop in {None, row.shop}]


def days_of(rows):
    return {row.day for row in rows} - {None}


class Oracle:
    """What has been committed, and the marks."""

    def __init__(self):
        self.rows = None
        self.accepted, self.found = {}, {}  # marks, by the audit's text or its number, the day and the shop
        self.standing = set()  # of each audit, the windows that were the newest or accepted
        self.rejected_since = None

    def run(self, rows, checks, accept, rewritten):
        """Each audit's failures as (day, shop, value). The rows are committed if there are none."""
        changed = self.rows is None or rewritten or set(rows) != set(self.rows)
        failures, accepted, found, standing = [], dict(self.accepted), dict(self.found), set()
        for number, audit in enumerate(checks):
            failures.append(set())
            for day, settled in sorted(self.windows(number, audit, rows).items()):
                for shop in self.shops(rows, day) if audit.by_shop else [None]:
                    value, place = audit.value(on(rows, day, shop)), (day, shop)
                    if audit.text == "v > 0" and day == max(days_of(rows)):
                        value += sum(row.v <= 0 for row in set(on(rows, None)) - set(self.rows or ()))
                    if not audit.fails(value):
                        if value is not None:
                            accepted.pop((audit.text, *place), None)
                            found.pop((number, *place), None)
                        continue
                    if settled and audit.fails(before := self.committed(audit, day, shop)):
                        found.setdefault((number, *place), before)
                    if shop and value == 0 and accepted.get((audit.text, day - 1, shop)) == 0 and not settled:
                        accepted.setdefault((audit.text, *place), 0)  # an accepted absence goes on
                    if (audit.text, *place) in accepted:
                        covered = audit.within(value, accepted[audit.text, *place])
                        standing |= {(number, day)} if covered else set()
                    else:
                        mark = found.get((number, *place))
                        covered = audit.fails(mark) and audit.within(value, mark)
                    if not covered and accept:
                        accepted[audit.text, *place] = value
                        standing.add((number, day))
                    elif not covered:
                        failures[-1].add((*place, value))
            if self.is_mostly_untimed(rows) and not accept:
                failures[-1].add((None, None, None))
        if any(failures):
            days = [day for own in failures for day, *_ in own if day is not None]
            if self.rows is None:
                self.rejected_since = min([*days, *filter(None.__ne__, [self.rejected_since])])
            return failures
        self.accepted, self.found = accepted, found
        if changed:
            self.accepted = {key: mark for key, mark in accepted.items() if key[0] in {one.text for one in checks}}
            self.standing = standing | {(number, max(days_of(rows))) for number in range(len(checks))}
        self.rows = list(rows)
        return failures

    def windows(self, number, audit, rows):
        """The days to judge, each with whether its committed value can be its mark."""
        newest = max(days_of(rows))
        if self.rows is None:
            since = newest if self.rejected_since is None else self.rejected_since
            return {day: False for day in days_of(rows) if day >= since} | {newest: False}
        committed = days_of(self.rows)
        differing = {day for day in committed | days_of(rows) if set(on(rows, day)) != set(on(self.rows, day))}
        windows = {day: min(committed) <= day <= max(committed) for day in differing}
        windows |= dict.fromkeys([*range(max(committed) + 1, newest), newest], False)
        for day in (day for own, day in self.standing if own == number and not audit.by_shop):
            value = self.committed(audit, day, None)
            if audit.fails(value) and not audit.within(value, self.accepted.get((audit.text, day, None))):
                windows[day] = False
        cut_off = min(days_of(rows)) if min(days_of(rows)) > min(committed) else None
        return {day: settled for day, settled in windows.items() if cut_off is None or day >= cut_off}

    def shops(self, rows, day):
        """Those with rows, and those that had rows then or in the seven days before."""
        return {row.shop for row in on(rows, day)} | self.recent_shops(rows, day)

    def recent_shops(self, rows, day):
        known = days_of(self.rows or ())
        return {
            row.shop
            for earlier in range(day - 7, day + 1)
            for row in on(self.rows if known and min(known) <= earlier <= max(known) else rows, earlier)
        }

    def committed(self, audit, day, shop):
        is_known = shop is None or shop in self.recent_shops(self.rows, day)
        return audit.value(on(self.rows, day, shop)) if is_known else None

    def is_mostly_untimed(self, rows):
        new = set(rows) - set(self.rows or rows)
        return 2 * len(on(new, None)) > len(new) and len(on(self.rows, None)) < len(self.rows) / 100


class Feed:
    """The same rows in a file and in a table of another program."""

    def __init__(self, project, seed):
        self.project, self.chance = project, random.Random(seed)
        self.rows, self.ids, self.highest, self.extra = [], iter(range(10**6)), 100, 0
        for day in range(6):
            self.add_day(day, bad=self.chance.random() < 0.4 and day < 5)

    def add(self, day, shop, v):
        self.rows.append(Row(next(self.ids), day, shop, v))

    def add_day(self, day, bad):
        fault = self.chance.choice(["thin", "large", "silent", "negative"]) if bad else None
        for shop in "a" if fault == "silent" else "ab":
            for _ in range(1 if fault == "thin" else 4):
                self.add(day, shop, 10)
        if fault in {"large", "negative"}:
            self.add(day, "a", 120 if fault == "large" else -1)

    def step(self, committed):
        """Makes a random change. Says whether it was an edit of the query."""
        chance, days = self.chance, days_of(self.rows)
        settled = committed is not None and set(committed) == set(self.rows)
        match chance.choice(["day", "day", "late", "late", "late", "delete", "edit", "limit", "untimed", "withdraw"]):
            case "day":
                self.add_day(max(days) + chance.choice([1, 1, 1, 2]), bad=chance.random() < 0.3)
            case "late":
                day = chance.randint(min(days) - 1, max(days))
                self.add(day, chance.choice("ab"), chance.choice([10, 10, 130, 160, -1]))
            case "delete" if settled and len(days) > 3:
                day, shop = chance.choice(sorted(days)[:-1]), chance.choice(["a", None])
                gone = on(self.rows, day, shop)
                self.rows = [row for row in self.rows if row not in gone]
                self.project.sql(f"DELETE FROM s.append WHERE id IN (FROM unnest({[-1, *(row.id for row in gone)]}))")
            case "untimed" if settled:
                self.add(None, "a", chance.choice([10, -1]))
            case "withdraw" if committed:
                self.rows = [row for row in self.rows if row in committed]
            case "limit" if self.rows[-1].day is not None:  # or else it ends the acceptance of that row
                self.highest = 250 - self.highest
            case "edit":
                self.extra += 1
                return True
        return False

    def write(self):
        lines = [f"{id_},{'' if day is None else START + timedelta(day)},{shop},{v}" for id_, day, shop, v in self.rows]
        text, file = "\n".join(["id,day,shop,v", *lines, ""]), self.project.root / "feed.csv"
        if not file.exists() or file.read_text() != text:
            file.write_text(text)
        extra = "".join(f", 1 AS extra_{n}" for n in range(self.extra))
        self.project.sql(f"CREATE OR REPLACE TABLE outside AS SELECT *{extra} FROM '{file}'")
        checks = [f"audit: {one.text} OVER LAST 1d OF day{' BY shop' * one.by_shop}" for one in audits(self.highest)]
        for name, kind in MODELS.items():
            self.project.model(name, "" if "table:" in kind[-1] else f"SELECT *{extra} FROM 'feed.csv'", *checks, *kind)


def failures_of(check):
    def day(failure):
        return failure.get("window") and (date.fromisoformat(failure["window"][:10]) - START).days

    failures = check["failures"] if check["status"] == "fail" else []
    return {(day(one), (one.get("group") or {}).get("shop"), one["value"]) for one in failures}


@pytest.mark.parametrize("seed", SEEDS)
def test_every_kind_of_model_gives_the_verdicts_of_the_rules(project, seed):
    feed, oracle, edited, accept = Feed(project, seed), Oracle(), False, False
    for step in range(16 if len(SEEDS) < 10 else 30):
        feed.write()
        wanted = oracle.run(feed.rows, audits(feed.highest), accept, edited)
        accepting = [part for line in "1234" for part in ("--accept", line)] if accept else []
        report = project.run(*MODELS, *accepting)
        for name in MODELS:
            assert list(map(failures_of, report[name]["checks"])) == wanted, (step, name, report[name]["message"])
            assert report[name]["status"] == ("failed" if any(wanted) else "ok"), (step, report[name]["message"])
        accept = any(wanted) and feed.chance.random() < 0.6
        edited = (edited and any(wanted)) | (not accept and feed.step(oracle.rows))
