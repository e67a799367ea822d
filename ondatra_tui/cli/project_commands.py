"""The demo, init and sql commands."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ondatra_tui.cli.common import given, json_option, open_workspace, stay_open, wait_option
from ondatra_tui.cli.output import PROGRESS, emit, grid, paint, say
from ondatra_tui.text import counted

if TYPE_CHECKING:
    from ondatra_tui.results import Table

_FOLDER = click.argument("folder", metavar="[DIR]", required=False, type=click.Path(file_okay=False, path_type=Path))


@click.command()
@_FOLDER
def demo(folder: Path | None) -> None:
    """Open a small shop, with two months of history, in the dashboard.

    It is built in DIR, or in a scratch folder that is removed afterwards.
    """
    from tempfile import TemporaryDirectory

    from ondatra_tui.cli.reporting import Reporter
    from ondatra_tui.workspace.demo import build_demo, next_day

    context = click.get_current_context()
    folder = folder or given("project")
    target = (
        folder
        or Path(context.with_resource(TemporaryDirectory(prefix="ondatra-demo-", ignore_cleanup_errors=True))) / "shop"
    )
    workspace = build_demo(target, Reporter(as_json=False))
    context.call_on_close(workspace.close)
    PROGRESS.clear()
    if sys.stdout.isatty() and sys.stdin.isatty():
        from ondatra_tui.ui.app import show_dashboard

        stay_open()
        show_dashboard(workspace, next_day=lambda: next_day(workspace.root))
        return
    from ondatra_tui.cli.standing import print_standing

    print_standing(workspace, workspace.project(), workspace.project().models, as_json=False)
    ending = f", as does: ondatra-tui watch {paint(str(folder))}" if folder else "."
    say(f"\nOn a terminal this opens the dashboard{ending}")


@click.command()
@_FOLDER
@json_option
def init(folder: Path | None, as_json: bool) -> None:
    """Start a project, in DIR or here.

    It has a data file, two models and a few checks.
    """
    from ondatra_tui.workspace.starter import write_starter

    target = (given("project") or Path()) / (folder or "")
    for path in write_starter(target):
        emit({"created": path}) if as_json else say(f"{paint('+', 'green')} {path}")
    if not as_json:
        where = "" if target == Path() else f" -C {paint(str(target))}"
        say(f"\nNext: ondatra-tui{where} watch")


@click.command()
@click.argument("query")
@wait_option
@json_option
def sql(query: str, wait: float, as_json: bool) -> None:
    """Run a read-only query on the tables."""
    from ondatra_tui.cli.reporting import Reporter
    from ondatra_tui.workspace import looking

    total = 0

    def take(batch: "Table") -> None:
        nonlocal total
        if as_json:
            for row in batch.rows:
                emit(dict(zip(batch.columns, row, strict=True)))
        elif batch.rows or not total:
            say("\n".join(grid(batch.columns, batch.rows, 200)[bool(total) :]))
        total += len(batch.rows)

    workspace = open_workspace()
    looking.query(workspace, workspace.project(), query, take, Reporter(as_json=as_json), wait)
    if not as_json:
        say(paint(counted(total, "row"), dim=True))


COMMANDS = (demo, init, sql)
