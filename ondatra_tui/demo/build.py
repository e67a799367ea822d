"""Builds the demo: the shop in demo_models/, with a history that the engine makes from generated data."""

import shutil
from contextlib import ExitStack
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path

from ondatra_tui.demo.data import DAYS, is_sent_again, write_customers, write_day
from ondatra_tui.engine.options import RunOptions
from ondatra_tui.errors import RefusedError
from ondatra_tui.measure.backtest import BacktestRange
from ondatra_tui.project.files import PRIVATE_FOLDER
from ondatra_tui.results import Progress
from ondatra_tui.workspace.actions.backtest import backtest
from ondatra_tui.workspace.events import Listener, null_listener
from ondatra_tui.workspace.run import Run
from ondatra_tui.workspace.task import Task
from ondatra_tui.workspace.workspace import DATABASE_FILE, Workspace

_DAYS_RUN_ONE_BY_ONE = 8
_BACKTESTED = {"raw.orders": "placed_at", "mart.orders": "day", "mart.revenue": "day"}
_MARKER = Path(PRIVATE_FOLDER, "demo")


def _models_folder() -> Path:
    package = Path(__file__).parents[1]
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
    resent = is_sent_again(number - 1) and number != DAYS  # the demo starts with that one corrected
    if resent:
        write_day(root, days[0], number - 1, corrected=True)
    write_day(root, days[0], number, corrected=False)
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
        _make_history(workspace, listener)
        (folder / _MARKER).touch()
        undo.pop_all()
    return workspace


def _empty(folder: Path) -> None:
    for part in ("models", "config", "data", PRIVATE_FOLDER):
        shutil.rmtree(folder / part, ignore_errors=True)
    for file in folder.glob(f"{DATABASE_FILE}*"):
        file.unlink()


def _make_history(workspace: Workspace, listener: Listener) -> None:
    """Create the history: load and backtest most days at once, then run the last few one by one."""
    root, project = workspace.root, workspace.project()
    first_day = datetime.now(UTC).date() - timedelta(DAYS)
    steps = 1 + len(_BACKTESTED) + _DAYS_RUN_ONE_BY_ONE
    done = iter(range(steps))
    workspace.clock = lambda: _morning_after(_days(root)[-1])

    def step(what: str) -> None:
        listener(Progress(what, next(done), steps))

    def run() -> None:
        Run(workspace, project, project.models.keys(), RunOptions(), null_listener).execute("demo")

    step("loading the shop's first weeks")
    write_customers(root, first_day)
    for number in range(DAYS - _DAYS_RUN_ONE_BY_ONE):
        write_day(root, first_day, number, corrected=True)
    run()
    for key, column in _BACKTESTED.items():
        step(f"backtesting {key}")
        backtest(Task(workspace, project), project.models[key], BacktestRange(column))
    for _ in range(_DAYS_RUN_ONE_BY_ONE):
        step(next_day(root))
        run()
    # The complete export comes too late for raw.orders, whose cursor has passed it, so only `restate` loads it.
    write_day(root, first_day, DAYS - 1, corrected=True)
    run()
