"""Builds the demo: the shop in demo_models/, with a history that the engine makes from generated data."""

import csv
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from pathlib import Path
from random import Random

from ondatra_tui.errors import RefusedError
from ondatra_tui.measure.backtest import BacktestRange
from ondatra_tui.project.files import PRIVATE_FOLDER
from ondatra_tui.results import Progress
from ondatra_tui.workspace.actions.backtest import backtest
from ondatra_tui.workspace.events import Listener
from ondatra_tui.workspace.run import Run
from ondatra_tui.workspace.task import Task
from ondatra_tui.workspace.workspace import DATABASE_FILE, Workspace

_DAYS = 60  # the days of history that the demo starts with
_DAYS_RUN_ONE_BY_ONE = 8
_BACKTESTED = {"raw.orders": "placed_at", "mart.orders": "day", "mart.revenue": "day"}
_MARKER = Path(PRIVATE_FOLDER, "demo")

_CUSTOMERS = 400
_ORDERS_BY_WEEKDAY = (400, 370, 380, 410, 480, 680, 620)
_CHANNELS = {"web": 64, "app": 26, "phone": 10}
_CHANNELS_IN_SWEDEN = {"web": 36, "app": 58, "phone": 6}
_COUNTRIES = {"DE": 34, "SE": 24, "FR": 20, "NL": 13, "PL": 9}
_REFUNDS_RISE_FROM = 47
_OUTAGES = {_DAYS - 1, _DAYS + 3}  # the days whose export at first lacks the app's orders
_FIRST_DAY_IN_CENTS = 54
_DAYS_BETWEEN_CENTS = 7


def _models_folder() -> Path:
    package = Path(__file__).parent
    return next(folder for base in (package, package.parent) if (folder := base / "demo_models").is_dir())


def _days(root: Path) -> list[date]:
    return sorted(date.fromisoformat(path.stem) for path in root.glob("data/orders/????-??-??.csv"))


def _morning_after(day: date) -> datetime:
    return datetime.combine(day + timedelta(1), time(0, 30), UTC)


def next_day(root: Path) -> str:
    """Write the next day's export files, and return a description of them."""
    days = _days(root)
    if not days:
        raise RefusedError("the demo's files in data/orders/ are gone")
    number = (days[-1] - days[0]).days + 1
    resent = _is_sent_again(number - 1) and number != _DAYS  # the demo starts with that one corrected
    if resent:
        _write_day(root, days[0], number - 1, corrected=True)
    _write_day(root, days[0], number, corrected=False)
    correction = ", with the day before corrected" if resent else ""
    return f"the exports of {days[0] + timedelta(number)} arrived{correction}"


def build_demo(folder: Path, listener: Listener) -> Workspace:
    """Build the demo in a folder, unless the folder already holds it."""
    if not (folder / _MARKER).exists() and folder.exists() and any(folder.iterdir()):
        raise RefusedError(f"{folder} is not empty; give the demo a new folder")
    workspace = Workspace(folder) if (folder / _MARKER).exists() else _build(folder.resolve(), listener)
    # A key press adds a day of data, so the clock must keep up with the data.
    workspace.clock = lambda: max([datetime.now(UTC), *map(_morning_after, _days(workspace.root)[-1:])])
    return workspace


def _build(folder: Path, listener: Listener) -> Workspace:
    """Build the demo. If interrupted, leave the folder empty so that the command can be repeated."""
    with ExitStack() as undo:
        folder.mkdir(parents=True, exist_ok=True)
        undo.callback(_empty, folder)
        for part in ("models", "config"):
            shutil.copytree(_models_folder() / part, folder / part, copy_function=shutil.copyfile)
        workspace = Workspace(folder)
        undo.callback(workspace.close)
        for done, step in enumerate(_make_history(workspace)):
            listener(Progress(step, done, 1 + len(_BACKTESTED) + _DAYS_RUN_ONE_BY_ONE))
        (folder / _MARKER).touch()
        undo.pop_all()
    return workspace


def _empty(folder: Path) -> None:
    for part in ("models", "config", "data", PRIVATE_FOLDER):
        shutil.rmtree(folder / part, ignore_errors=True)
    for file in folder.glob(f"{DATABASE_FILE}*"):
        file.unlink()


def _make_history(workspace: Workspace) -> Iterator[str]:
    """Load and backtest most days at once, then run the last few one by one. Yields each step as it begins."""
    root, task = workspace.root, Task(workspace, workspace.project())
    first_day = datetime.now(UTC).date() - timedelta(_DAYS)
    workspace.clock = lambda: _morning_after(_days(root)[-1])
    yield "loading the shop's first weeks"
    _write_customers(root, first_day)
    for number in range(_DAYS - _DAYS_RUN_ONE_BY_ONE):
        _write_day(root, first_day, number, corrected=True)
    Run(task, task.project.models.keys()).execute("demo")
    for key, column in _BACKTESTED.items():
        yield f"backtesting {key}"
        backtest(task, task.project.models[key], BacktestRange(column))
    for _ in range(_DAYS_RUN_ONE_BY_ONE):
        yield next_day(root)
        Run(task, task.project.models.keys()).execute("demo")
    # The complete export comes too late for raw.orders, whose cursor has passed it, so only `restate` loads it.
    _write_day(root, first_day, _DAYS - 1, corrected=True)
    Run(task, task.project.models.keys()).execute("demo")


def _in_cents(number: int) -> bool:
    """Return whether this day's export wrongly has phone orders in cents. A corrected one comes the next day."""
    return number >= _FIRST_DAY_IN_CENTS and (number - _FIRST_DAY_IN_CENTS) % _DAYS_BETWEEN_CENTS == 0


def _is_sent_again(number: int) -> bool:
    """Return whether this day's export is wrong at first."""
    return _in_cents(number) or number in _OUTAGES


def _pick(random: Random, weights: dict[str, int]) -> str:
    return random.choices(list(weights), list(weights.values()))[0]


def _write(path: Path, header: str, rows: Iterable[Sequence[object]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([header.split(), *rows])


@cache
def _country(customer_id: int) -> str:
    return _pick(Random(f"customer {customer_id}"), _COUNTRIES)


def _write_customers(root: Path, first_day: date) -> None:
    random = Random(0)
    rows = []
    for number in range(1, _CUSTOMERS + 1):
        email = f"c{number}{'@' if number % 90 else '.'}example.com"
        rows.append((number, email, _country(number), first_day - timedelta(random.randrange(900))))
    _write(root / "data/customers.csv", "customer_id email country signed_up", rows)


def _write_day(root: Path, first_day: date, number: int, *, corrected: bool) -> None:
    """Write one day's exports. The same day number always gives the same orders."""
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
        amount = cents if channel == "phone" and _in_cents(number) and not corrected else cents / 100
        placed_at = datetime.combine(day, time()) + timedelta(seconds=second)
        orders.append((1000 * (number + 1) + index, customer_id, placed_at, status, channel, f"{amount:.2f}"))
    totals = [(day, channel, f"{payouts[channel] / 100:.2f}") for channel in _CHANNELS]
    _write(root / f"data/payouts/{day}.csv", "day channel amount", totals)
    _write(root / f"data/orders/{day}.csv", "order_id customer_id placed_at status channel amount", orders)
