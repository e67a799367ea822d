"""The commands that create files: demo, init and adopt."""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from ondatra_tui.cli import options
from ondatra_tui.cli.options import Invocation, command, pass_invocation, stay_open
from ondatra_tui.cli.output import echo, style
from ondatra_tui.errors import RefusedError, UnavailableError
from ondatra_tui.workspace.actions.scaffold import model_for_table, new_model_file, write_starter


@click.command()
@options.folder
@pass_invocation
def demo(cli: Invocation, folder: Path | None) -> None:
    """Open a small shop, with two months of history, in the dashboard.

    It is built in DIR, or in a scratch folder that is removed afterwards.
    """
    from ondatra_tui.cli.commands.history import print_status
    from ondatra_tui.demo import build_demo, next_day

    context, folder = click.get_current_context(), folder or cli.directory
    scratch = partial(TemporaryDirectory, prefix="ondatra-demo-", ignore_cleanup_errors=True)
    root = cli.writable(folder) if folder else Path(context.with_resource(scratch())) / "shop"
    cli.workspace = build_demo(root, cli.reporter)
    context.call_on_close(cli.workspace.close)
    if sys.stdout.isatty() and sys.stdin.isatty():
        from ondatra_tui.ui.app import Dashboard, show_dashboard

        stay_open()
        show_dashboard(Dashboard(cli.workspace, next_day=partial(next_day, cli.workspace.root), on_incidents=True))
        return
    print_status(cli, cli.project.models)
    ending = f", as does: ondatra-tui watch {style(str(folder))}" if folder else "."
    echo(f"\nOn a terminal this opens the dashboard{ending}")


@command
@options.folder
def init(cli: Invocation, folder: Path | None) -> None:
    """Start a project, in DIR or here.

    It has a data file, two models and a few checks.
    """
    target = (cli.directory or Path()) / (folder or "")
    for path in write_starter(cli.writable(target)):
        _show_created(cli, path)
    cli.say("", style(f"Next: ondatra-tui{'' if target == Path() else f' -C {target}'} watch"))


@command
@click.argument("table")
def adopt(cli: Invocation, table: str) -> None:
    """Write an external model for a table that has no model, such as an orphan."""
    if not (model := model_for_table(cli.task(), table)):
        raise UnavailableError(f"there is no table {table}")
    if model.key in cli.project.models:
        raise RefusedError(f"{table} already has a model, {model.path}")
    new_model_file(cli.workspace, model, ()).apply()
    _show_created(cli, model.path)


def _show_created(cli: Invocation, path: str) -> None:
    cli.show([{"created": path}], [f"{style('+', 'green')} {style(path)}"])
