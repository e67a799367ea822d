"""A feed of daily files with a mart below it, for the tests of incidents."""

import json
from datetime import date, timedelta

DAILY = "OVER LAST 1d OF d"
FEED = "FROM read_csv('in/*.csv', columns = {id: 'TEXT', d: 'DATE', g: 'TEXT', v: 'INT'})"


def day(number):
    return date(2026, 3, 1) + timedelta(number)


def morning_after(number):
    return f"{day(number + 1)}T06:00:00Z"


def deliver(project, *numbers, groups="ab", v=10):
    """Ten rows for each group on each of these days."""
    for number in numbers:
        lines = (f"row_{number}_{group}_{n},{day(number)},{group},{v}\n" for group in groups for n in range(10))
        project.write(f"in/{number}.csv", "id,d,g,v\n" + "".join(lines))


def build(project, raw=(f"warning: row_count > 15 {DAILY}",), mart=(f"warning: min(v) > 150 {DAILY}",), days=3):
    project.model("raw", FEED, *raw)
    project.model("mart", "SELECT d, sum(v) AS v FROM raw GROUP BY ALL", *mart)
    deliver(project, *range(days))
    assert told(project, days - 1) == []


def notices(project, number, *args):
    """Run on the morning after that day, and give the lines that --on-change received."""
    inbox = project.write("inbox.jsonl", "")
    project.run("--now", morning_after(number), "--on-change", f"cat >> '{inbox}'", *args)
    return [json.loads(line) for line in inbox.read_text().splitlines()]


def told(project, number, *args):
    return [(line["model"].removeprefix("main."), line["event"]) for line in notices(project, number, *args)]


def listed(project, *args):
    """Each incident as its root, its first and last day's numbers, and its models."""
    return [
        (
            one["model"].removeprefix("main."),
            *((date.fromisoformat(one[end]) - day(0)).days for end in ("first", "last")),
            " ".join(name.removeprefix("main.") for name in one["models"]),
        )
        for one in project.json("incidents", *args)
    ]
