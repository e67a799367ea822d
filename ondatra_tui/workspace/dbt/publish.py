"""Write-audit-publish: dbt builds in a fresh copy, the checks judge it, and it replaces the target if all is well."""

from collections.abc import Set
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from ondatra_tui.engine.options import RunOptions
from ondatra_tui.errors import RefusedError, UnavailableError, UserError
from ondatra_tui.project.dbt.manifest import Manifest
from ondatra_tui.project.project import Project
from ondatra_tui.results import ModelResult, Status
from ondatra_tui.text import and_more, pluralize
from ondatra_tui.workspace.dbt.target import Target
from ondatra_tui.workspace.events import Event, Listener, Waiting
from ondatra_tui.workspace.run import Run
from ondatra_tui.workspace.workspace import WAIT_SECONDS, Workspace


class Publication(NamedTuple):
    """The results of a build, and a sentence on what became of it."""

    results: dict[str, ModelResult]
    summary: str


def build_and_publish(
    workspace: Workspace, keys: Set[str], options: RunOptions, listener: Listener, wait: float = WAIT_SECONDS
) -> Publication:
    """Build these models. Any `full_refresh` goes to dbt, and a dry run publishes nothing."""
    if not (target := workspace.dbt):
        raise UnavailableError("--build is for dbt projects; here `run` builds the models itself")
    target.require_dbt("--build")

    def waiting(why: str) -> None:
        listener(Waiting(why))

    def all_but_results(event: Event) -> None:  # whether a model is written is known only at the end
        if not isinstance(event, ModelResult):
            listener(event)

    _nodes_to_build(target.loader.manifest(), workspace.project(), keys)
    target.keep_rejected(None)
    with target.fresh_copy(wait, waiting) as copy:
        manifest, nodes = _build(workspace, target, keys, listener, full_refresh=bool(options.full_refresh))
        project = workspace.project()
        checked = project.upstream(keys & project.models.keys())
        run = Run(workspace, project, checked, replace(options, full_refresh=set(), rebuild=set()), all_but_results)
        results = run.execute(None, wait)
        built = {key for key in results if (node := project.models[key].dbt) and node.in_copy}
        bad = sorted(results[key].model_name for key in built if results[key].status is not Status.OK)
        bad = bad or sorted(manifest.nodes[key]["name"] for key in copy.build.failures)
        error: UserError | None = None if len(results) >= len(checked) else RefusedError("it was cancelled")
        if published := bool(nodes) and not (bad or error or options.dry_run):
            try:
                with target.alone(waiting):
                    version = target.store.peek_version()
                    copy.database.publish(wait, waiting)
                    with suppress(UserError):  # the next run then measures afresh, as after the user's own dbt
                        copy.state.publish(wait, waiting)
                    assert target.loader.build_log
                    target.loader.build_log.record_published(manifest, nodes)
                    target.use(None, version, set())
            except UserError as refusal:
                published, error = False, refusal
        if error:
            raise type(error)(f"nothing is published: {error}")
        for key in (key for key in built if results[key].version):
            results[key] = replace(results[key], written=published, rolled_back=not published)
        for key in filter(results.__contains__, project.models):
            listener(results[key])
        run.record(results, "run")
        if any(results[key].status is Status.FAILED for key in built):
            target.keep_rejected(copy)
    name = target.path.name
    if bad:
        why = f"{', '.join(bad[:3])}{and_more(len(bad), 3)} {'is' if len(bad) == 1 else 'are'} not ok"
        return Publication(results, f"{name} is unchanged, as {why}")
    done = f"published {pluralize(len(built), 'model')} to {name}"
    return Publication(results, done if published else f"{name} is unchanged")


def _build(
    workspace: Workspace, target: Target, keys: Set[str], listener: Listener, *, full_refresh: bool
) -> tuple[Manifest, list[str]]:
    project = workspace.project()
    with target.alone(lambda why: listener(Waiting(why))):
        manifest = target.loader.manifest(in_process=True)
        if message := next(iter(target.loader.parse_failures.values()), None):
            raise RefusedError(f"dbt cannot read the project: {message}")
        nodes = _nodes_to_build(manifest, project, keys)
        listener(Waiting(f"dbt is building {pluralize(len(nodes), 'model')} in a copy", routine=True))
        hashes = {key: manifest.logic_hash(key) for key in nodes}
        target.loader.build_nodes(manifest, hashes, manifest.unit_tests_of(hashes), full_refresh=full_refresh)
    return manifest, nodes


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
