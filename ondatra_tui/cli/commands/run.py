"""The watch and run commands."""

import signal
import sys
import time
from datetime import datetime
from pathlib import Path

import click

from ondatra_tui.cli.options import folder_argument, json_option, open_workspace, seconds, stay_open, wait_option


@click.command()
@folder_argument
@click.option("--plain", is_flag=True, help="Print lines, as when stdout is no terminal.")
@click.option(
    "--every", metavar="5m", callback=seconds, help="Also rerun this often the models whose inputs cannot be watched."
)
@json_option
def watch(folder: Path | None, plain: bool, every: int | None, as_json: bool) -> None:
    """Open the dashboard, and rerun what each save affects."""
    workspace = open_workspace(folder)
    stay_open()
    if not (plain or as_json) and sys.stdout.isatty() and sys.stdin.isatty():
        from ondatra_tui.ui.app import show_dashboard

        show_dashboard(workspace, every=every)
        return
    from ondatra_tui.cli.render.run import Reporter
    from ondatra_tui.workspace.watch.watcher import Watcher

    watcher = Watcher(workspace, Reporter(as_json=as_json, timed=True), every)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        watcher.watch()
    except KeyboardInterrupt:  # the usual way to stop watching
        return


def _moment(context: click.Context, parameter: click.Parameter, text: str | None) -> datetime | None:
    try:
        moment = None if text is None else datetime.fromisoformat(text)
    except ValueError:
        raise click.BadParameter("write a time such as 2026-03-01 or 2026-03-01T06:00:00Z") from None
    if moment and not 1 < moment.year < 9999:
        raise click.BadParameter("the year has to be from 2 to 9998")
    return moment


def _begin_report(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    """Replaces the last run's report at once, so that a run that stops early cannot leave a green one."""
    if path and not context.resilient_parsing and (path.is_file() or not path.exists()):  # a pipe takes one report
        from ondatra_tui.cli.render.junit import write_unfinished

        write_unfinished(path)
    return path


@click.command()
@click.argument("selectors", metavar="[MODEL]...", nargs=-1)
@click.option("--force", is_flag=True, help="Rerun models that did not change. Nothing is discarded.")
@click.option("--dry-run", is_flag=True, help="Judge everything, and roll it all back.")
@click.option("--strict", is_flag=True, help="Exit with 1 on a warning or a changed column too.")
@click.option("--now", metavar="TIME", callback=_moment, help="Set the checks' clock.")
@click.option(
    "--junit",
    type=click.Path(dir_okay=False, resolve_path=True, path_type=Path),
    callback=_begin_report,
    is_eager=True,
    help="Write a JUnit XML report.",
)
@click.option("--accept", metavar="CHECK", multiple=True, help="Commit this one write despite that audit.")
@click.option("--full-refresh", is_flag=True, help="Rebuild MODEL, discarding its accumulated rows.")
@click.option("--forward-only", is_flag=True, help="Keep MODEL's rows, and apply its new logic from here.")
@wait_option
@json_option
def run(
    selectors: tuple[str, ...],
    force: bool,
    dry_run: bool,
    strict: bool,
    now: datetime | None,
    junit: Path | None,
    accept: tuple[str, ...],
    full_refresh: bool,
    forward_only: bool,
    wait: float,
    as_json: bool,
) -> None:
    """Run what changed, once: for cron and CI.

    MODEL is a name, a file or a glob. +MODEL adds what is upstream, and MODEL+ what is downstream. What a model needs
    is always brought up to date first.
    """
    from ondatra_tui.cli.output import PROGRESS, echo, style
    from ondatra_tui.cli.render.run import Reporter, tally
    from ondatra_tui.engine.options import RunOptions
    from ondatra_tui.project.selection import select_models
    from ondatra_tui.results import Status
    from ondatra_tui.workspace.run import Run, audits_to_accept

    if (accept or full_refresh or forward_only) and not selectors:
        raise click.UsageError("--accept, --full-refresh and --forward-only need a MODEL")
    if full_refresh and forward_only:
        raise click.UsageError("choose either --full-refresh or --forward-only")
    started = time.perf_counter()
    workspace = open_workspace()
    project = workspace.project()
    named, selected = select_models(project, selectors, workspace.cwd) if selectors else (set(), set(project.models))
    options = RunOptions(
        force=selected if force else set(),
        full_refresh=named if full_refresh else set(),
        forward_only=named if forward_only else set(),
        accept=audits_to_accept(project, named, accept),
        dry_run=dry_run,
        now=now,
    )
    reporter = Reporter(as_json=as_json)
    results = Run(workspace, project, project.upstream(selected), options, reporter).execute("run", wait)
    PROGRESS.clear()
    if not as_json:
        ending = f" in {time.perf_counter() - started:.2f} s{'; a dry run, so nothing was written' if dry_run else ''}"
        echo(f"\n{tally(results.values())}{style(ending, dim=True) if results else ''}")
    if junit:
        from ondatra_tui.cli.render.junit import write_junit

        write_junit(junit, (results[key] for key in project.models if key in results), strict=strict)
    stopped = any(result.status is not Status.OK for result in results.values())
    if stopped or (strict and any(result.warned or result.schema_changed for result in results.values())):
        raise click.exceptions.Exit(1)


COMMANDS = (watch, run)
