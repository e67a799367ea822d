"""Gives the results of models that need no query, from the store's cached contents alone."""

from collections.abc import Iterable, Mapping, Set
from graphlib import TopologicalSorter

from ondatra_tui.checks.check import Check
from ondatra_tui.engine.inputs import check_inputs_hash, input_versions
from ondatra_tui.engine.measurement_cache import surviving, valid_at
from ondatra_tui.engine.options import PlanContext
from ondatra_tui.engine.plan import Action, get_stored, next_state, plan_model
from ondatra_tui.engine.results import checked_result, not_run_result
from ondatra_tui.engine.verdicts import cache_key, evaluate_model
from ondatra_tui.errors import InputError
from ondatra_tui.project.model import Model
from ondatra_tui.results import ModelResult
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.state.model_state import ModelState


def unchanged_results(context: PlanContext, keys: Set[str]) -> dict[str, ModelResult] | None:
    """Return every model's result, or None as soon as one of them needs the database."""
    results: dict[str, ModelResult] = {}
    for key in run_order(context.project.run_after, keys).static_order():
        model = context.project.models[key]
        if not (result := not_run_result(context, model, results) or unchanged_result(context, model)):
            return None
        results[key] = result
    return results


def run_order(run_after: Mapping[str, Iterable[str]], keys: Set[str]) -> TopologicalSorter[str]:
    return TopologicalSorter({key: keys & set(earlier) for key, earlier in run_after.items() if key in keys})


def unchanged_result(context: PlanContext, model: Model) -> ModelResult | None:
    """Return a model's result, or None if it has rows to write, a check to measure or new state to store."""
    stored = get_stored(context.contents, model.key, conn=None)
    state = stored.state
    if model.problem or not state or model.logic_hash != state.logic_hash or stored.altered:
        return None
    try:
        inputs = input_versions(context, model, model.reads, conn=None)
    except InputError:
        return None
    if (
        (stored.relation and stored.relation.needs_mark)
        or plan_model(model, stored, inputs, context.options) is not Action.CHECK_ONLY
        or next_state(context, model, stored, inputs, state.version) != state
        or surviving(model, context.clock, state.cached, altered=False, new_settings=False) != state.cached
        or not all(is_measured(context, model, check, state, conn=None) for check in model.checks)
    ):
        return None
    checks, marks = evaluate_model(context, model, state.cached, state.marks, state.loads.lacking)
    return checked_result(context, model, checks, version=state.version) if marks == state.marks else None


def is_measured(context: PlanContext, model: Model, check: Check, state: ModelState, conn: Connection | None) -> bool:
    """Return whether a check of an unchanged table can be evaluated without measuring it again."""
    if not check.rule or model.judges_new_rows(check):
        return True
    cached = state.cached.get(cache_key(model, check))
    if cached is None or not valid_at(context.clock, check, cached):
        return False
    if check.key not in model.check_reads:
        return cached.inputs_hash in {"", check.rule.metric.non_ascii}
    try:
        return check_inputs_hash(context, model, check, conn) == (cached.inputs_hash, False)
    except InputError:
        return False
