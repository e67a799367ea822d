"""The commands that create files: demo, init and adopt."""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from ondatra_tui.cli.options import folder_argument, global_option, json_option, open_workspace, stay_open
from ondatra_tui.cli.output import PROGRESS, echo, echo_json, style
from ondatra_tui.cli.render.run import Reporter
from ondatra_tui.cli.render.status import print_status
from ondatra_tui.errors import RefusedError, UnavailableError
from ondatra_tui.workspace.actions.scaffold import model_for_table, new_model_file, write_starter


@click.command()
@folder_argument
def demo(folder: Path | None) -> None:
    """Open a small shop, with two months of history, in the dashboard.

    It is built in DIR, or in a scratch folder that is removed afterwards.
    """
    from ondatra_tui.demo.build import build_demo, next_day

    context = click.get_current_context()
    folder = folder or global_option("project")
    scratch = partial(TemporaryDirectory, prefix="ondatra-demo-", ignore_cleanup_errors=True)
    workspace = build_demo(folder or Path(context.with_resource(scratch())) / "shop", Reporter(as_json=False))
    context.call_on_close(workspace.close)
    PROGRESS.clear()
    if sys.stdout.isatty() and sys.stdin.isatty():
        from ondatra_tui.ui.app import Dashboard, show_dashboard

        stay_open()
        show_dashboard(Dashboard(workspace, next_day=lambda: next_day(workspace.root), on_incidents=True))
        return
    print_status(workspace, workspace.project(), workspace.project().models, as_json=False)
    ending = f", as does: ondatra-tui watch {style(str(folder))}" if folder else "."
    echo(f"\nOn a terminal this opens the dashboard{ending}")


@click.command()
@folder_argument
@json_option
def init(folder: Path | None, as_json: bool) -> None:
    """Start a project, in DIR or here.

    It has a data file, two models and a few checks.
    """
    target = (global_option("project") or Path()) / (folder or "")
    for path in write_starter(target):
        echo_json({"created": path}) if as_json else echo(f"{style('+', 'green')} {path}")
    if not as_json:
        where = "" if target == Path() else f" -C {style(str(target))}"
        echo(f"\nNext: ondatra-tui{where} watch")


@click.command()
@click.argument("table")
@json_option
def adopt(table: str, as_json: bool) -> None:
    """Write an external model for a table that has no model, such as an orphan."""
    workspace = open_workspace()
    project = workspace.project()
    if not (model := model_for_table(workspace, project, table, Reporter(as_json=as_json))):
        raise UnavailableError(f"there is no table {table}")
    if model.key in project.models:
        raise RefusedError(f"{table} already has a model, {model.path}")
    new_model_file(workspace, model, ()).apply()
    echo_json({"created": model.path}) if as_json else echo(f"{style('+', 'green')} {style(model.path)}")
