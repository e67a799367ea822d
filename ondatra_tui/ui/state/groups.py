"""Loads the groups of the selected check in the background, and ranks them."""

from collections.abc import Container
from dataclasses import replace
from datetime import datetime

from ondatra_tui.advice.replay import Replay
from ondatra_tui.checks.check import Check
from ondatra_tui.checks.evaluate import evaluate_one
from ondatra_tui.checks.measurement import Measurement, Verdict
from ondatra_tui.checks.ranking import severity
from ondatra_tui.checks.result import CheckResult
from ondatra_tui.errors import UserError
from ondatra_tui.hashing import digest
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.results import HistoryPoint
from ondatra_tui.ui.state.check_cache import CheckCache
from ondatra_tui.ui.state.project_state import ModelRow
from ondatra_tui.workspace.actions.groups import Member, MemberSeries, by_member, measure_members
from ondatra_tui.workspace.events import Listener


class RankedGroups:
    """A check's groups, worst first. The last run's values replace the table's, as they may be of rejected rows."""

    def __init__(self, result: CheckResult, committed: MemberSeries, *, rolled_back: bool) -> None:
        assert result.check.rule
        self.rule, self._committed, self._rolled_back = result.check.rule, committed, rolled_back
        self._judged = by_member([*result.measurements, *result.failures])
        self.failing = {member: failures[0] for member, failures in by_member(result.failures).items()}
        latest = {member: series[-1] for member, series in (committed | by_member(result.measurements)).items()}
        self.shown: dict[Member, Measurement] = latest | self.failing
        """Each group's first failure, or else its latest measurement."""
        self._newest = max((one.window for one in self.shown.values() if one.window), default=None)
        self.members = sorted(self.shown, key=self._rank, reverse=True)

    def is_gone(self, member: Member) -> bool:
        """Whether only earlier windows hold the group."""
        return member not in self.failing and self.shown[member].window != self._newest

    def passes(self, member: Member) -> bool:
        return not self.is_gone(member) and evaluate_one(self.rule, self.shown[member]) is Verdict.PASS

    def replay(self, member: Member, incidents: Container[datetime]) -> Replay:
        """One group's past, as if the check were about it alone."""
        committed = {one.window: one for one in self._committed.get(member, ())}
        judged = {one.window: one for one in self._judged.get(member, ())}
        points = []
        for window, one in (committed | judged).items():
            rejected = self._rolled_back and (window not in committed or committed[window].value != one.value)
            if window:
                alone = one._replace(group=(), column=None)
                points.append(HistoryPoint(window.date, alone, rolled_back=rejected, incident=window.date in incidents))
        metric = replace(self.rule.metric, by=(), selects_columns=False)
        return Replay(replace(self.rule, metric=metric), sorted(points, key=lambda point: point.at))

    def _rank(self, member: Member) -> tuple[bool, bool, float]:
        return member in self.failing, not self.is_gone(member), severity(self.rule, self.shown[member])


class GroupCache(CheckCache[MemberSeries]):
    """Keeps the groups' series of the last few checks that were looked at. Measuring gives way to any run."""

    def get(self, entry: ModelRow, check: Check) -> MemberSeries | UserError | str | None:
        """Return each group's series, the reason why they cannot be had, or None while they load."""
        if not (entry.model and entry.result and check.rule):
            return None
        result = entry.result
        # A result that was read from the history has no fingerprint, but each recorded run has its own duration.
        table = result.version.fingerprint if result.version else (result.rows, result.seconds)
        key = digest(entry.key, check.rule.metric.identity, result.status, table)
        return self._request(key, entry.model, check)

    def _load(self, project: Project, model: Model, check: Check, listener: Listener) -> MemberSeries:
        return measure_members(self._workspace, project, model, check, listener)
