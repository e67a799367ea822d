"""The restate command."""

import time
from datetime import datetime

import click

from ondatra_tui.cli.options import json_option, now_option, open_workspace, wait_option

_DAY = click.DateTime(["%Y-%m-%d"])


@click.command()
@click.argument("selector", metavar="MODEL")
@click.argument("first", metavar="DAY", type=_DAY)
@click.argument("last", metavar="[LAST_DAY]", type=_DAY, required=False)
@click.option("--by", metavar="COL", help="The time column that the days are of.")
@click.option("--dry-run", is_flag=True, help="Show what would change, with examples, and write nothing.")
@click.option("--discard", is_flag=True, help="Confirm that the days lose rows which the query no longer gives.")
@click.option("--accept", metavar="CHECK", multiple=True, help="Commit despite that audit, here or downstream.")
@now_option
@wait_option
@json_option
def restate(
    selector: str,
    first: datetime,
    last: datetime | None,
    by: str | None,
    dry_run: bool,
    discard: bool,
    accept: tuple[str, ...],
    now: datetime | None,
    wait: float,
    as_json: bool,
) -> None:
    """Repair days of an incremental model, and everything downstream.

    The rows of those days are replaced by what the query gives for them now. All models commit together, or none does.
    """
    from ondatra_tui.cli.output import PROGRESS, echo_json
    from ondatra_tui.cli.render.diff import print_restatement, restated_record
    from ondatra_tui.cli.render.run import Reporter
    from ondatra_tui.engine.options import RunOptions
    from ondatra_tui.project.selection import select_model
    from ondatra_tui.workspace.actions import restate as actions
    from ondatra_tui.workspace.run import audits_to_accept
    from ondatra_tui.write.plan import Days

    started = time.perf_counter()
    workspace = open_workspace()
    project = workspace.project()
    model, days = select_model(project, selector, workspace.cwd), Days(first.date(), (last or first).date(), by)
    keys = project.downstream([model.key])
    audits = audits_to_accept(project, keys, accept)
    options = RunOptions(discard=keys if discard else set(), accept=audits, dry_run=dry_run, now=now)
    done = actions.restate(workspace, project, model, days, options, Reporter(as_json=as_json), wait)
    PROGRESS.clear()
    if as_json:
        for key, result in done.results.items():
            echo_json(restated_record(result, done.diffs.get(key), with_examples=dry_run))
    else:
        print_restatement(done, f"{days} of {model.name}", time.perf_counter() - started)
    if done.stopped:
        raise click.exceptions.Exit(1)
