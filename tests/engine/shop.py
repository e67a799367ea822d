"""A shop whose sales arrive as files, with the checks' clock set for each run."""

import random
from datetime import datetime, timedelta

NAME = "s.sales"
START = datetime(2026, 3, 2)  # a Monday
KINDS = {"table": ("kind: table",), "view": ("kind: view",), "append": ("kind: append", "unique_key: id")}


def at(day, hour=0.0):
    return START + timedelta(days=day, hours=hour)


class Shop:
    def __init__(self, project, *directives):
        self.project = project
        self.files = self.ids = 0
        self.edit(*directives)

    def edit(self, *directives):
        self.project.model(NAME, "FROM 'in/*.csv'", *directives)

    def deliver(self, sales):
        """Writes one more file of (time, store, amount), and returns it."""
        lines = [f"{self.ids + n},{time},{store},{amount}" for n, (time, store, amount) in enumerate(sales)]
        self.files, self.ids = self.files + 1, self.ids + len(lines)
        return self.project.write(f"in/{self.files:03}.csv", "\n".join(["id,ts,store,amount", *lines, ""]))

    def run(self, now, *args):
        return self.project.run(NAME, "--now", now.isoformat(), *args)[NAME]

    def check(self, now, *args):
        return self.run(now, *args)["checks"][0]


def batch(day, rows=20, store="mall", amount=10):
    """A nightly export, all stamped 02:00."""
    return [(at(day, 2), store, amount)] * rows


def hourly(day, hours=range(24), amount=10):
    return [(at(day, hour + 0.5), "mall", amount) for hour in hours]


def week(day, seed=0, **amounts):
    """Three stores that sell half as much at weekends. `amounts` sets a store's amount, or with None leaves it out."""
    chance = random.Random(f"{seed} {day}")
    return [
        (at(day, 2), store, amounts.get(store, 10) + chance.randint(-2, 2))
        for store in ("mall", "pier", "web")
        if amounts.get(store, 10) is not None
        for _ in range((20 if day % 7 > 4 else 40) + chance.randint(-2, 2))
    ]
