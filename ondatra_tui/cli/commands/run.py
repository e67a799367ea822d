"""The run command."""

import time

import click

from ondatra_tui.cli import options
from ondatra_tui.cli.options import STDOUT, Invocation, pass_invocation
from ondatra_tui.cli.output import dim
from ondatra_tui.cli.reporter import tally
from ondatra_tui.results import Status
from ondatra_tui.workspace.run import Run, audits_to_accept


def _begin_report(cli: Invocation) -> None:
    """Replace the last run's report at once, so that a run that stops early cannot leave a green one."""
    cli.check_page_output()
    if (path := cli.output) and (path.is_file() or not path.exists()):  # a pipe takes one report
        from ondatra_tui.cli.junit import write_unfinished

        write_unfinished(path)


class _RunCommand(click.Command):
    """Replaces the report even if an argument is wrong. --junit and --from are eager, so both are known by then."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError:
            if (cli := Invocation(**ctx.ensure_object(dict))).output_name != STDOUT:
                _begin_report(cli)
            raise


@options.json
@click.command(cls=_RunCommand)
@options.models
@click.option("--build", is_flag=True, help="Have dbt build in a copy, which replaces its target if all is ok.")
@click.option("--force", is_flag=True, help="Rerun models that did not change. Nothing is discarded.")
@click.option("--dry-run", is_flag=True, help="Judge everything, and roll it all back.")
@click.option("--strict", is_flag=True, help="Exit with 1 on a warning or a changed column too.")
@options.now
@options.output("--junit", is_eager=True, help="Write a JUnit XML report.")
@click.option("--accept", metavar="CHECK", multiple=True, help="Commit this one write despite that audit.")
@click.option(
    "--full-refresh", is_flag=True, help="Rebuild MODEL, discarding its accumulated rows. MODEL+ goes on downstream."
)
@click.option("--forward-only", is_flag=True, help="Keep MODEL's rows, and apply its new logic from here.")
@click.option("--discard", is_flag=True, help="Confirm a loss of stored rows for which MODEL is held.")
@options.on_change
@options.wait
@pass_invocation
def run(
    cli: Invocation,
    build: bool,
    force: bool,
    dry_run: bool,
    strict: bool,
    accept: tuple[str, ...],
    full_refresh: bool,
    forward_only: bool,
    discard: bool,
    on_change: str | None,
) -> None:
    """Run what changed, once: for cron and CI.

    MODEL is a name, a file or a glob. +MODEL adds what is upstream, and MODEL+ what is downstream. What a model needs
    is always brought up to date first.
    """
    _begin_report(cli)
    if (accept or (full_refresh and not build) or forward_only or discard) and not cli.selectors:
        raise click.UsageError("--accept, --full-refresh, --forward-only and --discard need a MODEL")
    if build and (forward_only or discard):
        raise click.UsageError("--forward-only and --discard are not for --build, where dbt writes the tables")
    if full_refresh and forward_only:
        raise click.UsageError("choose either --full-refresh or --forward-only")
    started = time.perf_counter()
    project = cli.project
    named, selected = cli.select()
    task = cli.task(
        force=selected if force else set(),
        full_refresh=(named or selected) if full_refresh else set(),
        rebuild=project.downstream(named) & selected - named if full_refresh else set(),
        discard=project.downstream(named) & selected if discard else set(),
        forward_only=named if forward_only else set(),
        accept=audits_to_accept(project, named, accept),
        dry_run=dry_run,
    )
    outcome = "a dry run, so nothing was written" if dry_run else ""
    if build:
        from ondatra_tui.workspace.dbt.publish import build_and_publish

        results, outcome = build_and_publish(task, selected)
    else:
        results = Run(task, project.upstream(selected)).execute("run")
    ending = f" in {time.perf_counter() - started:.2f} s{outcome and '; '}{outcome}"
    cli.say("", tally(results.values()) + dim(ending if results else ""))
    if cli.output:
        from ondatra_tui.cli.junit import write_junit

        write_junit(cli.output, (results[key] for key in project.models if key in results), strict=strict)
    if on_change and not dry_run:
        from ondatra_tui.workspace.notifier import Notifier

        Notifier(cli.workspace, on_change, "run").notify(project, results.values(), cli.reporter)
    stopped = any(result.status is not Status.OK for result in results.values())
    if stopped or (strict and any(result.warned or result.schema_changed for result in results.values())):
        raise click.exceptions.Exit(1)
