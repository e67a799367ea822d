"""Audits a stored table without rebuilding it. Only metrics that its state has not cached are measured."""

from collections.abc import Iterable
from dataclasses import replace

from ondatra_tui.checks.check import Check
from ondatra_tui.checks.judge import judge
from ondatra_tui.checks.reading import Verdict
from ondatra_tui.engine.examiner import Examiner
from ondatra_tui.engine.inputs import SETTINGS
from ondatra_tui.engine.outcomes import outcome_of
from ondatra_tui.engine.plan import Stored
from ondatra_tui.engine.verdicts import judges_new_rows, slot, status_of
from ondatra_tui.project.model import Kind
from ondatra_tui.results import Outcome
from ondatra_tui.warehouse import fingerprint
from ondatra_tui.warehouse.state import Kept, State
from ondatra_tui.warehouse.survey import Past, is_change


def keep(examiner: Examiner, stored: Stored, state: State, checks: Iterable[Check]) -> Outcome:
    """`state` is what is to be kept from now on. Of `checks`, those whose readings no longer hold are measured."""
    assert stored.state
    context, model = examiner.context, examiner.model
    if stored.altered:
        state = replace(state, accepted=())
    resettled = state.inputs.get(SETTINGS) != stored.state.inputs.get(SETTINGS)
    state = replace(state, kept=_standing(examiner, state, altered=stored.altered, resettled=resettled))
    due = [
        check
        for check in checks
        if check.rule and not judges_new_rows(model, check)
        if not examiner.still_holds(check, state.kept.get(slot(model, check)))
    ]
    if due or stored.altered:
        state = _measured(examiner, stored, state, due)
    results, accepted = examiner.verdicts(state.kept, state.accepted, state.loads.lacking)
    if newly_accepted := not set(accepted) <= set(state.accepted):
        state = replace(state, accepted=accepted)
    if state != stored.state:
        with context.session.transaction(examiner.cursor(), model) as transaction:
            transaction.commit(state)
    status, message, line = status_of(model, results)
    return outcome_of(
        context,
        model,
        status,
        message=message,
        line=line,
        checks=results,
        version=state.version,
        incident=newly_accepted,
    )


def _standing(examiner: Examiner, state: State, *, altered: bool, resettled: bool) -> dict[str, Kept]:
    """The readings that another program's write, or new settings such as a time zone, have not made void."""
    model = examiner.model
    standing = {} if altered or resettled else dict(state.kept)
    for check in model.checks:
        key = slot(model, check)
        if not check.rule or key not in state.kept:
            continue
        if judges_new_rows(model, check):
            # The last load passed the constraint as it was then. A stricter one is new, and has no rows to judge.
            standing[key] = state.kept[key]
            if judge(check.rule, standing[key].readings, examiner.context.clock.now).verdict is Verdict.FAIL:
                del standing[key]
        elif is_change(check.rule.measure) and not altered:
            standing[key] = state.kept[key]
    return standing


def _measured(examiner: Examiner, stored: Stored, state: State, due: list[Check]) -> State:
    model, version = examiner.model, state.version
    if model.kind is Kind.VIEW:
        examiner.make_macros(model.reads)
    past = Past(examiner.committed_counts(stored), version.newest) if stored.altered else Past()
    survey = examiner.survey(model.relation, past, version.rows)
    measured = examiner.measure(survey, due, overview=stored.altered)
    version = replace(version, newest={**version.newest, **survey.known_newest()})
    if stored.altered and stored.content:
        columns, rows = tuple(survey.gauge.columns.items()), fingerprint.rows_in(stored.content)
        version = replace(version, content=stored.content, rows=rows, columns=columns, newest=survey.overview())
    slots = {slot(model, check) for check in model.checks}
    kept = {key: entry for key, entry in state.kept.items() if key in slots} | measured
    baselines = {**state.baselines, **survey.levels} if model.kind is Kind.VIEW else {}
    return replace(state, version=version, kept=kept, baselines=baselines)
