"""The sql and rows commands."""

from datetime import datetime
from functools import partial
from pathlib import Path

import click

from ondatra_tui.cli.options import json_option, now_option, open_workspace, wait_option
from ondatra_tui.cli.output import clipped, echo, echo_error, echo_json, grid, style
from ondatra_tui.cli.render.run import Reporter
from ondatra_tui.compare.export import export
from ondatra_tui.compare.preview import stream
from ondatra_tui.engine.options import RunOptions
from ondatra_tui.project.selection import select_check, select_model
from ondatra_tui.store.connection import Connection
from ondatra_tui.text import pluralize
from ondatra_tui.workspace.actions.rows import read_offending_rows, refuse_input_file, run_query
from ondatra_tui.workspace.workspace import Workspace

_CELL_WIDTH = 200


def _output_path(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    if path and path.suffix.lower() not in {".csv", ".parquet"}:
        raise click.BadParameter("the file's name has to end in .csv or .parquet")
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"there is no folder {path.parent}")
    return path and path.absolute()  # the working directory changes when the database is opened


output_option = click.option(
    "--output",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=_output_path,
    help="Save the rows in a .csv or .parquet file, and do not print them.",
)


@click.command()
@click.argument("query")
@click.option("--trial", is_flag=True, help="See the tables as a run would leave them if no check stopped it.")
@output_option
@now_option
@wait_option
@json_option
def sql(query: str, trial: bool, output: Path | None, now: datetime | None, wait: float, as_json: bool) -> None:
    """Run a read-only query on the tables."""
    workspace, read = open_workspace(), partial(_deliver, output=output, as_json=as_json)
    options = RunOptions(now=now) if trial else None
    if trial:
        _use_rejected_build(workspace)
    if output:  # a query is a good way to make a golden file
        refuse_input_file(workspace.project(), output, of_checks=False)
    count = run_query(workspace, workspace.project(), query, read, Reporter(as_json=as_json), wait, options)
    _print_total(count, output, as_json=as_json)


@click.command()
@click.argument("model_selector", metavar="MODEL")
@click.argument("check_selector", metavar="CHECK")
@output_option
@now_option
@wait_option
@json_option
def rows(
    model_selector: str, check_selector: str, output: Path | None, now: datetime | None, wait: float, as_json: bool
) -> None:
    """Print every row that offends a check.

    That includes the rows of a write that was rolled back. Nothing is committed.
    """
    read, reporter = partial(_deliver, output=output, as_json=as_json), Reporter(as_json=as_json)
    workspace = _use_rejected_build(open_workspace())
    project = workspace.project()
    model = select_model(project, model_selector, workspace.cwd)
    check = select_check(model, check_selector)
    if output:
        refuse_input_file(project, output, of_checks=True)
    count, repeats = read_offending_rows(workspace, project, model, check, read, reporter, RunOptions(now=now), wait)
    _print_total(count, output, as_json=as_json)
    if repeats and repeats.total and not as_json:
        echo(clipped(repeats.summary, 1000))


def _use_rejected_build(workspace: Workspace) -> Workspace:
    if workspace.dbt and (made_at := workspace.dbt.use_rejected()):
        echo_error(f"reading the build that was rejected at {datetime.fromtimestamp(made_at):%Y-%m-%d %H:%M}", "note")
    return workspace


def _deliver(conn: Connection, query: str, *, output: Path | None, as_json: bool) -> int:
    """Save or print a query's rows, and return their number."""
    if output:
        return export(conn, query, output)
    total = 0
    for batch in stream(conn, query):
        if as_json:
            for row in batch.rows:
                echo_json(dict(zip(batch.columns, row, strict=True)))
        elif batch.rows or not total:
            echo("\n".join(grid(batch.columns, batch.rows, _CELL_WIDTH)[bool(total) :]))
        total += len(batch.rows)
    return total


def _print_total(count: int, output: Path | None, *, as_json: bool) -> None:
    if not as_json:
        echo(style(pluralize(count, "row") + (f" saved in {output}" if output else ""), dim=True))
    elif output:
        echo_json({"output": str(output), "rows": count})
