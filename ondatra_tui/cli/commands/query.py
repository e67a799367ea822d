"""The sql and rows commands."""

from datetime import datetime
from functools import partial

import click

from ondatra_tui.cli import options
from ondatra_tui.cli.options import STDOUT, Invocation, command
from ondatra_tui.cli.output import dim, echo, echo_error, grid
from ondatra_tui.cli.reporter import echo_json
from ondatra_tui.compare.export import export
from ondatra_tui.compare.preview import stream
from ondatra_tui.errors import RefusedError
from ondatra_tui.project.selection import relative_path
from ondatra_tui.sources.versions import stamp_files
from ondatra_tui.store.connection import Connection
from ondatra_tui.text import pluralize, safe
from ondatra_tui.workspace.actions.rows import read_offending_rows, run_query
from ondatra_tui.workspace.workspace import Workspace

_CELL_WIDTH = 200
_output_option = options.output("--output", help="Save the rows in a .csv or .parquet file. - prints them as CSV.")


@command
@click.argument("query")
@click.option("--trial", is_flag=True, help="See the tables as a run would leave them if no check stopped it.")
@_output_option
@options.now
@options.wait
def sql(cli: Invocation, query: str, trial: bool) -> None:
    """Run a read-only query on the tables."""
    if trial:
        _use_rejected_build(cli.workspace)
    _check_output(cli, of_checks=False)  # a query is a good way to make a golden file
    _show_total(cli, run_query(cli.task(), query, partial(_deliver, cli), in_trial=trial))


@command
@options.model
@options.check
@_output_option
@options.now
@options.wait
def rows(cli: Invocation) -> None:
    """Print every row that offends a check.

    That includes the rows of a write that was rolled back. Nothing is committed.
    """
    _use_rejected_build(cli.workspace)
    _check_output(cli, of_checks=True)
    count, repeats = read_offending_rows(cli.task(), cli.model, cli.check, partial(_deliver, cli))
    _show_total(cli, count)
    if repeats and repeats.total:
        cli.say(safe(repeats.summary, 1000))


def _use_rejected_build(workspace: Workspace) -> None:
    if workspace.dbt and (made_at := workspace.dbt.use_rejected()):
        echo_error(f"reading the build that was rejected at {datetime.fromtimestamp(made_at):%Y-%m-%d %H:%M}", "note")


def _check_output(cli: Invocation, *, of_checks: bool) -> None:
    """Raise if the rows cannot be saved in the output file, or would replace one that a model reads."""
    if not (path := cli.output):
        return
    if path.suffix.lower() not in {".csv", ".parquet"}:
        raise click.UsageError("the name of --output has to end in .csv or .parquet")
    if not path.parent.is_dir():
        raise click.UsageError(f"there is no folder {relative_path(path.parent, cli.cwd)}")
    for model in cli.project.models.values() if path.exists() else ():
        for reads in model.all_reads if of_checks else [model.reads]:
            files = (stamp_files(cli.project.folder_of(pattern), pattern) for pattern in reads.files)
            if any(path.samefile(name) for matched in files for name, _ in matched.stamps):
                raise RefusedError(f"{model.name} reads {path}, so it was left alone; save the rows under another name")


def _deliver(cli: Invocation, conn: Connection, query: str) -> int:
    """Save or print a query's rows, and return their number."""
    if cli.output:
        return export(conn, query, cli.output)
    total = 0
    for batch in stream(conn, query):
        if cli.as_json:
            for row in batch.rows:
                echo_json(dict(zip(batch.columns, row, strict=True)))
        else:
            echo(*grid(batch.columns, batch.rows, _CELL_WIDTH)[bool(total) :])
        total += len(batch.rows)
    return total


def _show_total(cli: Invocation, count: int) -> None:
    if cli.output_name in {None, STDOUT}:
        cli.say(dim(pluralize(count, "row")))
    else:
        saved = dim(f"{pluralize(count, 'row')} saved in {cli.output}")
        cli.show([{"output": str(cli.output), "rows": count}], [saved])
