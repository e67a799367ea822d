"""Options and helpers that all commands share: --json, --now, --wait, and finding the project, a model or a check."""

import gc
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from ondatra_tui.checks.check import Check
from ondatra_tui.checks.syntax.grammar import parse_duration
from ondatra_tui.cli.render.run import Reporter
from ondatra_tui.errors import InputError
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.project.selection import select_check, select_model
from ondatra_tui.workspace.workspace import Workspace

folder_argument = click.argument(
    "folder", metavar="[DIR]", required=False, type=click.Path(file_okay=False, path_type=Path)
)
wait_option = click.option(
    "--wait",
    metavar="SECONDS",
    type=click.FloatRange(min=0),
    default=10,
    show_default=True,
    help="How long to wait for a database that another program holds.",
)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="One JSON object a line, and nothing else on stdout."
)


def _moment(context: click.Context, parameter: click.Parameter, text: str | None) -> datetime | None:
    try:
        moment = None if text is None else datetime.fromisoformat(text)
    except ValueError:
        raise click.BadParameter("write a time such as 2026-03-01 or 2026-03-01T06:00:00Z") from None
    if moment and not 1 < moment.year < 9999:
        raise click.BadParameter("the year has to be from 2 to 9998")
    return moment


now_option = click.option("--now", metavar="TIME", callback=_moment, help="Set the checks' clock.")


def global_option(name: str) -> Any:
    return click.get_current_context().meta.get(f"ondatra.{name}")


def open_workspace(folder: Path | None = None) -> Workspace:
    base = global_option("project")
    root = base / folder if base and folder else folder or base
    workspace = Workspace(
        root,
        global_option("database"),
        global_option("history"),
        production=global_option("production"),
        variables=global_option("variables") or "",
        listener=Reporter(as_json=True),
    )
    click.get_current_context().call_on_close(workspace.close)
    return workspace


def stay_open() -> None:
    """Tune garbage collection for a long-running command: frequent collections keep each pause short."""
    gc.freeze()
    gc.set_threshold(1000)


def find_model(selector: str) -> tuple[Workspace, Project, Model]:
    workspace = open_workspace()
    project = workspace.project()
    return workspace, project, select_model(project, selector, workspace.cwd)


def find_check(model_selector: str, selector: str) -> tuple[Workspace, Project, Model, Check]:
    workspace, project, model = find_model(model_selector)
    return workspace, project, model, select_check(model, selector)


def seconds(context: click.Context, parameter: click.Parameter, text: str | None) -> int | None:
    try:
        return None if text is None else parse_duration(text)
    except InputError as error:
        raise click.BadParameter(str(error)) from None


on_change_option = click.option(
    "--on-change", metavar="CMD", help="Run this shell command when an incident opens, grows or closes."
)
