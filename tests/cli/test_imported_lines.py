from dataclasses import replace
from datetime import UTC, datetime

from ondatra_tui.advice.replay import Replay
from ondatra_tui.checks.check import Check, Level
from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.checks.measurement import Measurement, Verdict
from ondatra_tui.checks.syntax.grammar import parse_rule
from ondatra_tui.cli.commands.history import evidence_record, point_records
from ondatra_tui.results import HistoryPoint
from ondatra_tui.workspace.records import check_record


def lines_in_json(check):
    replay = Replay(check.rule, [HistoryPoint(datetime(2026, 1, 1, tzinfo=UTC), Measurement(0))])
    (point,) = point_records(check, replay, everything=True)
    records = check_record(CheckResult(check, Verdict.PASS)), evidence_record(check, None), point
    return {record["line"] for record in records}


def test_an_imported_check_has_no_line_in_the_json_of_run_status_and_history():
    own = Check(Level.AUDIT, "id NOT NULL", 3, parse_rule("id NOT NULL"))
    assert lines_in_json(own) == {3}
    assert lines_in_json(replace(own, line=None)) == {None}
