"""The status command."""

from datetime import datetime

import click

from ondatra_tui.cli.options import json_option, now_option, open_workspace
from ondatra_tui.cli.render.status import print_status
from ondatra_tui.project.selection import select_models


@click.command()
@click.argument("selectors", metavar="[MODEL]...", nargs=-1)
@now_option
@json_option
def status(selectors: tuple[str, ...], now: datetime | None, as_json: bool) -> None:
    """Show the last verdicts, and how ready each warning is. Nothing is run."""
    workspace = open_workspace()
    workspace.set_clock(now)
    project = workspace.project()
    keys = select_models(project, selectors, workspace.cwd)[1] if selectors else project.models
    if not print_status(workspace, project, keys, as_json=as_json):
        raise click.exceptions.Exit(1)
