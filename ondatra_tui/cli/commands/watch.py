"""The watch command."""

import signal
import sys
from pathlib import Path

import click

from ondatra_tui.cli import options
from ondatra_tui.cli.options import Invocation, command, stay_open
from ondatra_tui.cli.reporter import Reporter
from ondatra_tui.workspace.notifier import Notifier
from ondatra_tui.workspace.watch.watcher import ReadOnlyWatcher, Watcher


@command
@options.folder
@click.option("--plain", is_flag=True, help="Print lines, as when stdout is no terminal.")
@click.option(
    "--every",
    metavar="5m",
    type=options.seconds,
    help="Also rerun this often the models whose inputs cannot be watched.",
)
@click.option("--read-only", is_flag=True, help="Show what other runs record, and run nothing.")
@options.on_change
@options.now
def watch(
    cli: Invocation, folder: Path | None, plain: bool, every: int | None, read_only: bool, on_change: str | None
) -> None:
    """Open the dashboard, and rerun what each save affects."""
    if read_only and (every or on_change):
        raise click.UsageError("--read-only runs nothing, so it takes neither --every nor --on-change")
    if folder:
        cli.directory = (cli.directory or Path()) / folder
    workspace = cli.workspace
    workspace.read_only = read_only
    workspace.set_clock(cli.now)
    notifier = Notifier(workspace, on_change, "watch") if on_change else None
    stay_open()
    if not (plain or cli.as_json) and sys.stdout.isatty() and sys.stdin.isatty():
        from ondatra_tui.ui.app import Dashboard, show_dashboard

        show_dashboard(Dashboard(workspace, every=every, notifier=notifier))
        return
    reporter = Reporter(as_json=cli.as_json, timed=True)
    watcher = ReadOnlyWatcher(workspace, reporter) if read_only else Watcher(workspace, reporter, every, notifier)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        watcher.watch()
    except KeyboardInterrupt:  # the usual way to stop watching
        return
