"""Write-audit-publish: dbt builds in a fresh copy, the checks judge it, and it replaces the target if all is well."""

from collections.abc import Set
from dataclasses import replace
from typing import NamedTuple

from ondatra_tui.checks.check import Check
from ondatra_tui.errors import RefusedError, UnavailableError
from ondatra_tui.project.dbt.manifest import Manifest
from ondatra_tui.project.project import Project
from ondatra_tui.results import ModelResult, Status
from ondatra_tui.text import name_list, pluralize
from ondatra_tui.workspace.events import Event, report_waits
from ondatra_tui.workspace.run import Run
from ondatra_tui.workspace.task import Task


class Publication(NamedTuple):
    """The results of a build, and a sentence on what became of it."""

    results: dict[str, ModelResult]
    summary: str


def build_and_publish(task: Task, keys: Set[str]) -> Publication:
    """Build these models. Any `full_refresh` goes to dbt, and a dry run publishes nothing."""
    workspace, listener, options, wait = task.workspace, task.listener, task.options, task.wait
    if not (target := workspace.dbt):
        raise UnavailableError("--build is for dbt projects; here `run` builds the models itself")
    loader, waiting = target.require_dbt("--build"), report_waits(listener)

    def all_but_results(event: Event) -> None:  # whether a model is written is known only at the end
        if not isinstance(event, ModelResult):
            listener(event)

    with target.alone(waiting):
        manifest = loader.manifest(in_process=True)
        if loader.parse_failures:
            raise RefusedError(f"dbt cannot read the project: {min(loader.parse_failures.values())}")
        nodes = _nodes_to_build(manifest, workspace.project(), keys)
    target.keep_rejected(None)
    with target.fresh_copy(wait, waiting) as copy:
        with target.alone(waiting):
            hashes = {key: manifest.logic_hash(key) for key in nodes} | dict.fromkeys(manifest.unit_tests_of(nodes), "")
            loader.build_nodes(hashes, report_waits(listener, routine=True), full_refresh=bool(options.full_refresh))
        target.recompile_tests()
        project = workspace.project()
        if loader.inputs_hash() != manifest.content["inputs"]:  # the checks would be those of other models
            raise RefusedError("nothing is published: the project's files changed while dbt was building")
        built = {key for key, model in project.models.items() if model.dbt and model.dbt.in_copy}
        readers = _audits_that_read(project, built)  # as in dbt, they judge the build too
        checked = project.upstream(built | readers.keys() | (keys & project.models.keys()))
        checking = replace(options, full_refresh=set(), rebuild=set())
        run = Run(Task(workspace, project, all_but_results, checking, wait), checked)
        results = run.execute(None)
        if len(results) < len(checked):
            raise RefusedError("nothing is published: it was cancelled")
        failing = {(key, ran.check) for key in readers for ran in results[key].checks if ran.blocks}
        judged = built | {key for key, check in failing if check in readers[key]}
        bad = sorted(results[key].model_name for key in judged if results[key].status is not Status.OK)
        bad = bad or sorted(manifest.nodes[key]["name"] for key in copy.build.failures)
        if published := bool(nodes) and not (bad or options.dry_run):
            target.publish(copy, manifest, wait, waiting)
        for key in readers:
            results[key] = replace(results[key], measured=True, notes=() if key in judged else results[key].notes)
        for key in (key for key in judged if results[key].version):
            results[key] = replace(results[key], written=published, rolled_back=not published)
        for key in filter(results.__contains__, project.models):
            listener(results[key])
        run.record(results, "run")
        if any(results[key].status is Status.FAILED for key in judged):
            target.keep_rejected(copy)
    if published:
        where = target.path.name + workspace.copy_remark
        return Publication(results, f"published {pluralize(len(built), 'model')} to {where}")
    why = f", as {name_list(bad, 3)} {'is' if len(bad) == 1 else 'are'} not ok" if bad else ""
    return Publication(results, f"{target.path.name} is unchanged{why}")


def _audits_that_read(project: Project, built: Set[str]) -> dict[str, list[Check]]:
    """By model that is not built, its blocking checks that read one which is."""
    audits = {
        key: [check for check in model.checks if check.blocking and not built.isdisjoint(model.reads_of(check).tables)]
        for key, model in project.models.items()
    }
    return {key: own for key, own in audits.items() if own and key not in built}


def _nodes_to_build(manifest: Manifest, project: Project, keys: Set[str]) -> list[str]:
    """The models' nodes, and the functions that they read. Raises if one would write outside the copy."""
    named = {model.dbt.unique_id for key, model in project.models.items() if key in keys and model.dbt}
    wanted = manifest.parents.keys() if keys >= project.models.keys() else manifest.with_functions(named)
    nodes = [key for key in manifest.parents if key in wanted and manifest.is_built(key)]
    if outside := [manifest.nodes[key]["name"] for key in (*nodes, *manifest.hooks) if manifest.writes_outside(key)]:
        raise RefusedError(
            f"{', '.join(outside)} would write outside the database file, which a failed check could not undo; "
            "name the other models, or use `dbt build`"
        )
    return nodes
