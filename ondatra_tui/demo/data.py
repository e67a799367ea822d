"""Generates the demo shop's exports one day at a time. The same day number always gives the same orders."""

import csv
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time, timedelta
from functools import cache
from pathlib import Path
from random import Random

DAYS = 60  # the days of history that the demo starts with

_CUSTOMERS = 400
_ORDERS_BY_WEEKDAY = (400, 370, 380, 410, 480, 680, 620)
_CHANNELS = {"web": 64, "app": 26, "phone": 10}
_CHANNELS_IN_SWEDEN = {"web": 36, "app": 58, "phone": 6}
_COUNTRIES = {"DE": 34, "SE": 24, "FR": 20, "NL": 13, "PL": 9}
_REFUNDS_RISE_FROM = 47
_OUTAGES = {DAYS - 1, DAYS + 3}  # the days whose export at first lacks the app's orders
_FIRST_DAY_IN_CENTS = 54
_DAYS_BETWEEN_CENTS = 7


def in_cents(number: int) -> bool:
    """Return whether this day's export wrongly has phone orders in cents. A corrected one comes the next day."""
    return number >= _FIRST_DAY_IN_CENTS and (number - _FIRST_DAY_IN_CENTS) % _DAYS_BETWEEN_CENTS == 0


def is_sent_again(number: int) -> bool:
    """Return whether this day's export is wrong at first."""
    return in_cents(number) or number in _OUTAGES


def _pick(random: Random, weights: dict[str, int]) -> str:
    return random.choices(list(weights), list(weights.values()))[0]


def _write(path: Path, header: str, rows: Iterable[Sequence[object]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([header.split(), *rows])


@cache
def _country(customer_id: int) -> str:
    return _pick(Random(f"customer {customer_id}"), _COUNTRIES)


def write_customers(root: Path, first_day: date) -> None:
    random = Random(0)
    rows = []
    for number in range(1, _CUSTOMERS + 1):
        email = f"c{number}{'@' if number % 90 else '.'}example.com"
        rows.append((number, email, _country(number), first_day - timedelta(random.randrange(900))))
    _write(root / "data/customers.csv", "customer_id email country signed_up", rows)


def write_day(root: Path, first_day: date, number: int, *, corrected: bool) -> None:
    random, day = Random(number), first_day + timedelta(number)
    refunded = 5 + min(17, max(0, round(1.5 * (number - _REFUNDS_RISE_FROM))))
    statuses = {"paid": 55 - refunded, "shipped": 30, "pending": 15, "refunded": refunded}
    count = round(random.gauss(1, 0.03) * _ORDERS_BY_WEEKDAY[number % 7])
    orders, payouts = [], Counter[str]()
    for index, second in enumerate(sorted(random.randrange(86_400) for _ in range(count))):
        customer_id = random.randint(1, _CUSTOMERS)
        in_sweden = _country(customer_id) == "SE"
        status, channel = _pick(random, statuses), _pick(random, _CHANNELS_IN_SWEDEN if in_sweden else _CHANNELS)
        if number in _OUTAGES and index == count - 1:  # so that the cursor passes all of the missing orders
            channel = "web"
        cents = round(100 * random.lognormvariate(3.85, 0.68))
        payouts[channel] += 0 if status == "refunded" else cents
        if number in _OUTAGES and channel == "app" and not corrected:
            continue
        amount = cents if channel == "phone" and in_cents(number) and not corrected else cents / 100
        placed_at = datetime.combine(day, time()) + timedelta(seconds=second)
        orders.append((1000 * (number + 1) + index, customer_id, placed_at, status, channel, f"{amount:.2f}"))
    totals = [(day, channel, f"{payouts[channel] / 100:.2f}") for channel in _CHANNELS]
    _write(root / f"data/payouts/{day}.csv", "day channel amount", totals)
    _write(root / f"data/orders/{day}.csv", "order_id customer_id placed_at status channel amount", orders)
