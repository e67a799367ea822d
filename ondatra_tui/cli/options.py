"""What the commands share: their common arguments and options, and the `Invocation` that each is given."""

import gc
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, redirect_stdout
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property, partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ondatra_tui.checks.check import Check
from ondatra_tui.checks.syntax.grammar import parse_duration
from ondatra_tui.cli.main import FOLDER, remember
from ondatra_tui.cli.output import PROGRESS, echo
from ondatra_tui.cli.reporter import Reporter, echo_json
from ondatra_tui.errors import InputError, RefusedError
from ondatra_tui.project.files import find_root
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.project.selection import select_check, select_model, select_models
from ondatra_tui.workspace.records import Json
from ondatra_tui.workspace.workspace import WAIT_SECONDS, Workspace

if TYPE_CHECKING:
    from ondatra_tui.workspace.task import Task

STDOUT = "-"


@dataclass
class Invocation:
    """The shared arguments of one call. It opens the workspace and loads the project when they are first needed."""

    directory: Path | None = None
    database: str | None = None
    history: Path | None = None
    production: Path | None = None
    variables: str = ""
    as_json: bool = False
    wait: float = WAIT_SECONDS
    now: datetime | None = None
    selector: str = ""
    selectors: Sequence[str] = ()
    check_selector: str = ""
    day: datetime | None = None
    last_day: datetime | None = None
    output_name: str | None = None
    cwd: Path = field(default_factory=Path.cwd)  # the working directory changes when the database is opened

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

    @cached_property
    def model(self) -> Model:
        return select_model(self.project, self.selector, self.cwd)

    @cached_property
    def check(self) -> Check:
        return select_check(self.model, self.check_selector)

    @property
    def days(self) -> tuple[date, date]:
        assert self.day
        return self.day.date(), (self.last_day or self.day).date()

    def select(self) -> tuple[set[str], set[str]]:
        """The keys of the named models, and the same with those that a `+` adds. Without selectors that is all."""
        named, selected = select_models(self.project, self.selectors, self.cwd)
        return named, selected if self.selectors else set(self.project.models)

    @cached_property
    def output(self) -> Path | None:
        """The file to write, if one is named. With `-`, it goes to standard output when the command ends."""
        if self.output_name != STDOUT:
            return self.writable(Path(self.output_name)) if self.output_name else None
        if self.as_json:
            raise click.UsageError("--json needs standard output for itself, so name a file")
        return click.get_current_context().with_resource(_file_for_stdout())

    def check_page_output(self) -> None:
        """Raise if an HTML or XML output would replace anything else, such as a model that was meant as an argument."""
        if self.output and self.output.is_file():
            with self.output.open("rb") as file:
                if file.read(1000).lstrip()[:1] not in b"<":
                    raise RefusedError(f"{self.output} is not a report, so it was left alone; give another name")

    def writable(self, path: Path) -> Path:
        """Make a path absolute, or raise if it is in production. Either project may lie inside the other."""
        path = self.cwd / path
        if self.production:
            production, real = (self.cwd / self.production.expanduser()).resolve(), path.resolve()
            if real.is_relative_to(production):
                root = find_root((self.cwd / (self.directory or "")).resolve())
                if not (real.is_relative_to(root) and production in root.parents):
                    raise RefusedError(f"{path} is in {production}, to which --from writes nothing")
        return path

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


@contextmanager
def _file_for_stdout() -> Iterator[Path]:
    """Yield a scratch file, and print it at the end. Whatever else is printed meanwhile goes to stderr."""
    from shutil import copyfileobj
    from tempfile import TemporaryDirectory

    with TemporaryDirectory(prefix="ondatra-") as folder:
        (path := Path(folder, "output.csv")).touch()
        try:
            with redirect_stdout(sys.stderr):
                yield path
        finally:
            with path.open("rb") as file:
                copyfileobj(file, sys.stdout.buffer)
            sys.stdout.flush()


def pass_invocation(function: Callable[..., None]) -> Callable[..., None]:
    @wraps(function)
    def invoke(**arguments: object) -> None:
        context = click.get_current_context()
        context.call_on_close(PROGRESS.clear)
        function(Invocation(**context.ensure_object(dict)), **arguments)

    return invoke


def command(function: Callable[..., None]) -> click.Command:
    """Make a command that takes --json, and whose first argument is an `Invocation`."""
    return json(click.command(pass_invocation(function)))


def _time(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise click.BadParameter("write a time such as 2026-03-01 or 2026-03-01T06:00:00Z") from None
    if not 1 < moment.year < 9999:
        raise click.BadParameter("the year has to be from 2 to 9998")
    return moment


def seconds(text: str) -> int:
    try:
        return parse_duration(text)
    except InputError as error:
        raise click.BadParameter(str(error)) from None


def stay_open() -> None:
    """Prepare for a long-running command, in which frequent garbage collections keep each pause short."""
    PROGRESS.clear()
    gc.freeze()
    gc.set_threshold(1000)


_option = partial(click.option, expose_value=False, callback=remember)
_argument = partial(click.argument, expose_value=False, callback=remember)
_DAY = click.DateTime(["%Y-%m-%d"])
_WAIT_HELP = "How long to wait for a database that another program holds."

json = _option("--json", "as_json", is_flag=True, help="One JSON object a line, and nothing else on stdout.")
now = _option("--now", metavar="TIME", type=_time, help="Set the checks' clock.")
wait = _option("--wait", metavar="SECONDS", type=click.FloatRange(0), default=10, show_default=True, help=_WAIT_HELP)
output = partial(_option, "output_name", metavar="FILE", type=click.Path(dir_okay=False, allow_dash=True))
on_change = click.option(
    "--on-change", metavar="CMD", help="Run this shell command when an incident opens, grows or closes."
)
folder = click.argument("folder", metavar="[DIR]", required=False, type=FOLDER)
model = _argument("selector", metavar="MODEL")
models = _argument("selectors", metavar="[MODEL]...", nargs=-1)
check = _argument("check_selector", metavar="CHECK")
day = _argument("day", metavar="DAY", type=_DAY)
last_day = _argument("last_day", metavar="[LAST_DAY]", type=_DAY, required=False)
