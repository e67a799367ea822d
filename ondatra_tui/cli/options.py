"""What the commands share: their common arguments and options, and the `Invocation` that each is given."""

import gc
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ondatra_tui.checks.check import Check
from ondatra_tui.checks.syntax.grammar import parse_duration
from ondatra_tui.cli.main import FOLDER, remember
from ondatra_tui.cli.output import PROGRESS, Json, echo, echo_json
from ondatra_tui.cli.reporter import Reporter
from ondatra_tui.errors import InputError
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.project.selection import select_check, select_model, select_models
from ondatra_tui.workspace.workspace import WAIT_SECONDS, Workspace

if TYPE_CHECKING:
    from ondatra_tui.workspace.task import Task


@dataclass
class Invocation:
    """The shared options of one call. It opens the workspace and loads the project when they are first needed."""

    directory: Path | None = None
    database: str | None = None
    history: Path | None = None
    production: Path | None = None
    variables: str = ""
    as_json: bool = False
    wait: float = WAIT_SECONDS
    now: datetime | None = None

    @cached_property
    def reporter(self) -> Reporter:
        return Reporter(as_json=self.as_json)

    @cached_property
    def workspace(self) -> Workspace:
        paths = self.directory, self.database, self.history
        workspace = Workspace(*paths, production=self.production, variables=self.variables, listener=self.reporter)
        return click.get_current_context().with_resource(closing(workspace))

    @cached_property
    def project(self) -> Project:
        return self.workspace.project()

    def task(self, **options: Any) -> "Task":
        """The task for an action on the database, with these `RunOptions`."""
        from ondatra_tui.engine.options import RunOptions
        from ondatra_tui.workspace.task import Task

        return Task(self.workspace, self.project, self.reporter, RunOptions(now=self.now, **options), self.wait)

    def model(self, selector: str) -> Model:
        return select_model(self.project, selector, self.workspace.cwd)

    def check(self, model_selector: str, check_selector: str) -> tuple[Model, Check]:
        model = self.model(model_selector)
        return model, select_check(model, check_selector)

    def select(self, selectors: Sequence[str]) -> tuple[set[str], set[str]]:
        """The keys of the named models, and the same with those that a `+` adds. Without selectors that is all."""
        named, selected = select_models(self.project, selectors, self.workspace.cwd)
        return named, selected if selectors else set(self.project.models)

    def show(self, records: Iterable[Json], lines: Iterable[str]) -> None:
        """Print the records under --json, and else the lines. The other is not read, so a generator costs nothing."""
        PROGRESS.clear()
        if self.as_json:
            for record in records:
                echo_json(record)
        else:
            echo(*lines)

    def say(self, *lines: str) -> None:
        """Print lines that have no JSON form."""
        self.show([], lines)


def pass_invocation(function: Callable[..., None]) -> Callable[..., None]:
    @wraps(function)
    def invoke(**arguments: object) -> None:
        context = click.get_current_context()
        context.call_on_close(PROGRESS.clear)
        function(Invocation(**context.ensure_object(dict)), **arguments)

    return invoke


def command(function: Callable[..., None]) -> click.Command:
    """Make a command that takes --json, and whose first argument is an `Invocation`."""
    return _json_option(click.command(pass_invocation(function)))


def _remember_time(context: click.Context, parameter: click.Parameter, text: str | None) -> None:
    try:
        moment = None if text is None else datetime.fromisoformat(text)
    except ValueError:
        raise click.BadParameter("write a time such as 2026-03-01 or 2026-03-01T06:00:00Z") from None
    if moment and not 1 < moment.year < 9999:
        raise click.BadParameter("the year has to be from 2 to 9998")
    remember(context, parameter, moment)


def seconds(context: click.Context, parameter: click.Parameter, text: str | None) -> int | None:
    try:
        return None if text is None else parse_duration(text)
    except InputError as error:
        raise click.BadParameter(str(error)) from None


def stay_open() -> None:
    """Prepare for a long-running command, in which frequent garbage collections keep each pause short."""
    PROGRESS.clear()
    gc.freeze()
    gc.set_threshold(1000)


_shared = partial(click.option, expose_value=False, callback=remember)
_json_option = _shared("--json", "as_json", is_flag=True, help="One JSON object a line, and nothing else on stdout.")
now_option = _shared("--now", metavar="TIME", callback=_remember_time, help="Set the checks' clock.")
wait_option = _shared(
    "--wait",
    metavar="SECONDS",
    type=click.FloatRange(min=0),
    default=10,
    show_default=True,
    help="How long to wait for a database that another program holds.",
)
on_change_option = click.option(
    "--on-change", metavar="CMD", help="Run this shell command when an incident opens, grows or closes."
)
folder_argument = click.argument("folder", metavar="[DIR]", required=False, type=FOLDER)
models_argument = click.argument("selectors", metavar="[MODEL]...", nargs=-1)
model_argument = click.argument("selector", metavar="MODEL")
check_argument = click.argument("check_selector", metavar="CHECK")
day_argument = click.argument("day", metavar="DAY", type=click.DateTime(["%Y-%m-%d"]))
last_day_argument = click.argument("last_day", metavar="[LAST_DAY]", type=click.DateTime(["%Y-%m-%d"]), required=False)
