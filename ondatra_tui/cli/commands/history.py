"""The history and backtest commands."""

import click

from ondatra_tui.cli.options import find_model, json_option, seconds
from ondatra_tui.cli.output import PROGRESS, echo_json
from ondatra_tui.cli.render.history import point_records, print_history, print_overview
from ondatra_tui.cli.render.run import Reporter
from ondatra_tui.cli.render.status import evidence_record
from ondatra_tui.measure.backtest import BacktestRange
from ondatra_tui.project.selection import select_check
from ondatra_tui.workspace.actions.backtest import backtest as run_backtest
from ondatra_tui.workspace.actions.history import replay_of

_STEP_HELP = "A period's length. A windowed check steps by its window."


@click.command()
@click.argument("selector", metavar="MODEL")
@click.argument("check_selector", metavar="[CHECK]", required=False)
@click.option("--all", "everything", is_flag=True, help="List every point, also those that an edit caused.")
@json_option
def history(selector: str, check_selector: str | None, everything: bool, as_json: bool) -> None:
    """Show the values that a model's checks, or one of them, have had."""
    workspace, _, model = find_model(selector)
    valid = [check for check in model.checks if check.rule]
    checks = [select_check(model, check_selector)] if check_selector else valid
    pasts = {check: replay_of(workspace, model, check, everything=everything) for check in checks}
    if as_json:
        for check, replay in pasts.items():
            for record in point_records(check, replay, everything=everything):
                echo_json(record)
    elif check_selector:
        print_history(model, checks[0], pasts[checks[0]], everything=everything)
    else:
        print_overview(model, pasts)


@click.command()
@click.argument("selector", metavar="MODEL")
@click.option("--by", metavar="COL", help="The time column. [default: the cursor, a window's column or the only one]")
@click.option("--step", metavar="1d", default="1d", callback=seconds, help=_STEP_HELP)
@click.option("--last", metavar="N", default=365, show_default=True, help="How many periods.")
@json_option
def backtest(selector: str, by: str | None, step: int, last: int, as_json: bool) -> None:
    """Reconstruct what each check would have measured in the past."""
    workspace, project, model = find_model(selector)
    backtested = run_backtest(workspace, project, model, BacktestRange(by, step, last), Reporter(as_json=as_json))
    PROGRESS.clear()
    pasts = {check: replay_of(workspace, model, check) for check in model.checks if check.rule}
    if not as_json:
        print_overview(model, pasts, {ran.check: ran.why_not for ran in backtested.checks if ran.why_not})
        return
    for run in backtested.checks:
        facts = {"model": model.name, "reconstructed": len(set(run.periods)), "message": run.why_not}
        past = pasts.get(run.check)
        echo_json(evidence_record(run.check, past.record if past else None) | facts)
