"""Audits an uncommitted write, and commits it if it passes."""

from dataclasses import replace
from functools import partial

from ondatra_tui.engine.examiner import Examiner
from ondatra_tui.engine.inputs import Inputs
from ondatra_tui.engine.options import Context
from ondatra_tui.engine.outcomes import changes, outcome_of, unjudged
from ondatra_tui.engine.plan import Stored, restamped
from ondatra_tui.engine.profiling import profiles_of
from ondatra_tui.engine.verdicts import judges_new_rows, status_of
from ondatra_tui.engine.writing import Held, Write
from ondatra_tui.project.model import Kind, Model
from ondatra_tui.results import Outcome, Status, Version
from ondatra_tui.warehouse import fingerprint
from ondatra_tui.warehouse.session import Transaction
from ondatra_tui.warehouse.state import Kept
from ondatra_tui.warehouse.survey import Past, Survey

_KEPT_WINDOWS = 400


def judge_write(examiner: Examiner, transaction: Transaction, write: Write, stored: Stored, inputs: Inputs) -> Outcome:
    context, model = examiner.context, examiner.model
    survey = examiner.survey(model.relation, Past(write.baselines, stored.newest, write.touched), write.rows)
    kept = _measure(examiner, survey, write)
    version = _version(survey, write)
    accepted_before: tuple[str, ...] = ()
    if stored.state and stored.state.version.content == version.content:
        kept |= examiner.carried_over(stored.state.kept, kept)
        accepted_before = stored.state.accepted
    checks, accepted = examiner.verdicts(kept, accepted_before, write.loads.lacking)
    status, message, line = status_of(model, checks)
    state = restamped(context, model, stored, inputs, version)
    outcome = partial(
        outcome_of,
        context,
        model,
        status,
        message=message,
        line=line,
        notes=write.notes,
        version=state.version,
        changes=changes(stored, version, write.delta),
    )
    if status is not Status.OK:  # the rows are about to go, so no warning can wait any longer
        kept |= examiner.measure(survey, examiner.stop_waiting())
        checks, _ = examiner.verdicts(kept, accepted, write.loads.lacking)
        if _is_stored_view(context, model, stored):
            return replace(outcome(checks=checks, changes=None), rows=version.rows)
        return outcome(checks=checks, rolled_back=True, profiles=profiles_of(survey.gauge, version, checks))
    transaction.commit(
        replace(
            state,
            kept={key: _trimmed(entry) for key, entry in kept.items()},
            accepted=accepted,
            baselines=survey.levels if model.kind is Kind.VIEW else {},
            loads=write.loads,
        )
    )
    return outcome(checks=checks, written=not context.options.dry_run, incident=accepted != accepted_before)


def _is_stored_view(context: Context, model: Model, stored: Stored) -> bool:
    """Whether readers already see the rows that were judged, because the same view is stored over the same data."""
    if model.kind is not Kind.VIEW or context.options.dry_run or not (stored.state and stored.content):
        return False
    return stored.state.logic == model.logic


def judge_trial(examiner: Examiner, held: Held, stored: Stored) -> Outcome:
    """A held model's checks are shown for the rebuild that did not happen."""
    context, model, trial = examiner.context, examiner.model, held.trial
    message = f"{model.path}: {held}"
    examiner.stop_waiting()
    if trial is None:
        return unjudged(context, model, Status.HELD, message, remedies=held.remedies)
    survey = examiner.survey(trial.relation, Past(examiner.baselines(stored), stored.newest), trial.rows, trial.columns)
    checks, _ = examiner.verdicts(examiner.measure(survey, model.checks), ())
    would_change = changes(stored, Version("", trial.rows, tuple(trial.columns.items()), "", ""))
    return outcome_of(
        context, model, Status.HELD, message=message, checks=checks, remedies=held.remedies, changes=would_change
    )


def _measure(examiner: Examiner, survey: Survey, write: Write) -> dict[str, Kept]:
    """A load's row constraints judge the rows that it adds, and every other check the whole table."""
    due = examiner.ready_checks()
    of_delta = [check for check in due if write.delta and judges_new_rows(examiner.model, check)]
    of_table = [check for check in due if check not in of_delta]
    kept = examiner.measure(survey, of_table, overview=True, content=not write.content)
    if of_delta and (added := write.delivered):
        kept |= examiner.measure(examiner.survey(added, Past(touched=lambda: added)), of_delta)
    return kept


def _version(survey: Survey, write: Write) -> Version:
    content = write.content or survey.content()
    columns = tuple(survey.gauge.columns.items())
    return Version(content, fingerprint.rows_in(content), columns, arrival="", lineage="", newest=survey.overview())


def _trimmed(kept: Kept) -> Kept:
    """Of a long catch-up, the latest windows and any earlier one that showed its offenders."""
    early, late = kept.readings[:-_KEPT_WINDOWS], kept.readings[-_KEPT_WINDOWS:]
    return kept._replace(readings=(*(window for window in early if window.sample), *late)) if early else kept
