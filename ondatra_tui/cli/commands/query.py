"""The sql and rows commands."""

from datetime import datetime
from functools import partial
from pathlib import Path

import click

from ondatra_tui.cli.options import Invocation, check_argument, command, model_argument, now_option, wait_option
from ondatra_tui.cli.output import dim, echo, echo_error, echo_json, grid
from ondatra_tui.compare.export import export
from ondatra_tui.compare.preview import stream
from ondatra_tui.store.connection import Connection
from ondatra_tui.text import pluralize, safe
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


@command
@click.argument("query")
@click.option("--trial", is_flag=True, help="See the tables as a run would leave them if no check stopped it.")
@output_option
@now_option
@wait_option
def sql(cli: Invocation, query: str, trial: bool, output: Path | None) -> None:
    """Run a read-only query on the tables."""
    if trial:
        _use_rejected_build(cli.workspace)
    if output:  # a query is a good way to make a golden file
        refuse_input_file(cli.workspace, output, of_checks=False)
    _show_total(cli, output, run_query(cli.task(), query, partial(_deliver, cli, output), in_trial=trial))


@command
@model_argument
@check_argument
@output_option
@now_option
@wait_option
def rows(cli: Invocation, selector: str, check_selector: str, output: Path | None) -> None:
    """Print every row that offends a check.

    That includes the rows of a write that was rolled back. Nothing is committed.
    """
    _use_rejected_build(cli.workspace)
    model, check = cli.check(selector, check_selector)
    if output:
        refuse_input_file(cli.workspace, output, of_checks=True)
    count, repeats = read_offending_rows(cli.task(), model, check, partial(_deliver, cli, output))
    _show_total(cli, output, count)
    if repeats and repeats.total:
        cli.say(safe(repeats.summary, 1000))


def _use_rejected_build(workspace: Workspace) -> None:
    if workspace.dbt and (made_at := workspace.dbt.use_rejected()):
        echo_error(f"reading the build that was rejected at {datetime.fromtimestamp(made_at):%Y-%m-%d %H:%M}", "note")


def _deliver(cli: Invocation, output: Path | None, conn: Connection, query: str) -> int:
    """Save or print a query's rows, and return their number."""
    if output:
        return export(conn, query, output)
    total = 0
    for batch in stream(conn, query):
        if cli.as_json:
            for row in batch.rows:
                echo_json(dict(zip(batch.columns, row, strict=True)))
        else:
            echo(*grid(batch.columns, batch.rows, _CELL_WIDTH)[bool(total) :])
        total += len(batch.rows)
    return total


def _show_total(cli: Invocation, output: Path | None, count: int) -> None:
    line = dim(pluralize(count, "row") + (f" saved in {output}" if output else ""))
    cli.show([{"output": str(output), "rows": count}] if output else [], [line])
