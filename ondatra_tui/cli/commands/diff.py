"""The diff command."""

import click

from ondatra_tui.cli.options import json_option, open_workspace, wait_option
from ondatra_tui.cli.output import PROGRESS, echo_error, echo_json
from ondatra_tui.cli.render.diff import diff_record, print_markdown, print_text
from ondatra_tui.cli.render.run import Reporter
from ondatra_tui.engine.options import RunOptions
from ondatra_tui.project.git import commit_of, revision_at
from ondatra_tui.project.revisions import select_in_either
from ondatra_tui.workspace.diff.comparison import Comparison, refuse_external


@click.command()
@click.argument("selectors", metavar="[MODEL]...", nargs=-1)
@click.option("--against", "ref", metavar="REF", default="HEAD", show_default=True, help="A git commit, branch or tag.")
@click.option("--markdown", is_flag=True, help="A report for a pull request, which holds no rows.")
@wait_option
@json_option
def diff(selectors: tuple[str, ...], ref: str, markdown: bool, wait: float, as_json: bool) -> None:
    """Show what your edits do to the data, against a git ref.

    It compares each changed model and all downstream, and commits nothing. It exits with 1 if a model would not be
    ok, or if an added or edited audit is noisy.
    """
    if markdown and as_json:
        raise click.UsageError("give --markdown or --json, not both")
    workspace = open_workspace()
    after, reporter = workspace.project(), Reporter(as_json=as_json)
    refuse_external(after.models.values())
    commit = commit_of(workspace.root, ref)
    if workspace.dbt:
        from ondatra_tui.workspace.dbt.diff import diff_revision

        result = diff_revision(workspace, commit, selectors, reporter, wait)
    else:
        before, notes = revision_at(workspace.root, commit)
        keys = select_in_either(before, after, selectors, workspace.cwd) if selectors else None
        refuse_external([model for key, model in after.models.items() if key in (keys or ())])
        result = Comparison(workspace, before, after, reporter, RunOptions(), keys).execute(wait)
        result = result._replace(notes=(*notes, *result.notes))
    PROGRESS.clear()
    if as_json:
        for model in result.models:
            echo_json(diff_record(model))
    else:
        (print_markdown if markdown else print_text)(result, ref)
    for note in () if markdown else result.notes:
        echo_error(note, "warning")
    click.get_current_context().exit(0 if all(model.ok for model in result.models) else 1)
