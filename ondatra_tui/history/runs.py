"""Stores the run log and each model's latest verdicts."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from typing import Any

from ondatra_tui.checks.check import Check, Level, Rule
from ondatra_tui.checks.measurement import Verdict, from_plain, to_plain
from ondatra_tui.checks.result import CheckResult
from ondatra_tui.checks.syntax.grammar import parse_rule
from ondatra_tui.errors import InputError
from ondatra_tui.hashing import digest
from ondatra_tui.history.database import HistoryConnection, insert
from ondatra_tui.history.measurements import record_measurements
from ondatra_tui.history.redaction import metric_name, to_json
from ondatra_tui.redaction import redact
from ondatra_tui.results import ModelResult, Note, NoteKind, Remedy, RunEntry, Status, WriteSummary

_OFFENDED = {Verdict.FAIL, Verdict.ACCEPTED}


def record_run(
    db: HistoryConnection, at: datetime, trigger: str, seconds: float, outcomes: Iterable[ModelResult]
) -> int:
    run_id = insert(db, "runs", {"at": at.isoformat(), "trigger": trigger, "seconds": round(seconds, 4)})
    known = dict(map(tuple, db.execute("SELECT model, result_digest FROM models")))
    for outcome in outcomes:
        summary = outcome_digest(outcome)
        attempted = outcome.written or outcome.rolled_back
        if summary == known.get(outcome.model_key) and not attempted and not _has_new_notes(db, outcome):
            continue
        result_id = _record_result(db, run_id, outcome, at)
        db.execute(
            "INSERT INTO models (model, result_id, result_digest) VALUES (?1, ?2, ?3) "
            "ON CONFLICT DO UPDATE SET result_id = ?2, result_digest = ?3",
            (outcome.model_key, result_id, summary),
        )
        record_measurements(db, outcome, result_id, at)
    return run_id


def _has_new_notes(db: HistoryConnection, outcome: ModelResult) -> bool:
    """Return whether to log the notes. A repeated note is logged once, and a run without any keeps the last."""
    if not outcome.notes:
        return False
    query = "SELECT notes FROM results JOIN models ON results.id = result_id WHERE models.model = ?"
    return bool(
        db.execute(query, (outcome.model_key,)).fetchone()[0]
        != to_json([{"kind": note.kind, "text": note.text, "rows": note.rows} for note in outcome.notes])
    )


def outcome_digest(outcome: ModelResult) -> str:
    """Hash the status, table and measurements, leaving out ages, which grow by themselves."""
    version = outcome.version and (
        outcome.version.fingerprint,
        outcome.version.source_hash,
        outcome.version.upstream_hash,
    )
    checks = [
        (
            check.check.level,
            check.check.text,
            check.check.line,
            check.verdict,
            [(r.value, r.newest_at) for r in check.measurements],
        )
        for check in outcome.checks
    ]
    return digest(outcome.status, outcome.status is Status.FAILED or outcome.message, outcome.path, version, checks)


def _record_result(db: HistoryConnection, run_id: int, outcome: ModelResult, at: datetime) -> int:
    version = outcome.version
    row = {
        "run_id": run_id,
        "model": outcome.model_key,
        "name": outcome.model_name,
        "content": version and version.fingerprint,
    }
    row |= {
        "path": outcome.path, "status": outcome.status, "warned": outcome.warned, "written": outcome.written,
        "rolled_back": outcome.rolled_back, "rows": outcome.rows,
    }  # fmt: skip
    row |= {"message": outcome.message and redact(outcome.message), "line": outcome.line}
    nested = {
        "notes": [{"kind": note.kind, "text": note.text, "rows": note.rows} for note in outcome.notes],
        "remedies": outcome.remedies,
        "newest": version and version.newest,
        "changes": outcome.changes and _encode_changes(outcome.changes),
    }
    row |= {name: to_json(value) for name, value in nested.items() if value}
    result_id = insert(db, "results", row | {"seconds": round(outcome.seconds, 4)})
    for check in outcome.checks:
        metric = check.check.key and metric_name(check.check.key)
        insert(db, "verdicts", _verdict_row(check) | {"result_id": result_id, "measure": metric})
        if check.verdict in _OFFENDED:
            sample = {
                "model": outcome.model_key,
                "measure": metric,
                "at": at.isoformat(),
                "rows": to_json(check.sample),
            }
            insert(db, "samples", sample, replace=True)
    return result_id


def _verdict_row(result: CheckResult) -> dict[str, object]:
    check, value = result.check, result.value
    return {
        "line": check.line, "level": check.level, "text": redact(check.text), "status": result.verdict,
        "value": redact(value) if isinstance(value, str) else None if value is None else float(value),
        "message": result.message and redact(result.message),
        "readings": to_json([to_plain(window._replace(sample=())) for window in result.measurements]),
    }  # fmt: skip


def latest_outcomes(db: HistoryConnection, model: str | None = None) -> dict[str, ModelResult]:
    """Read the latest result of each model, or of the given one."""
    latest = "SELECT result_id FROM models WHERE model = coalesce(?, model)"
    samples = {(row["model"], row["measure"]): row["rows"] for row in db.execute("SELECT * FROM samples")}
    verdicts: dict[int, list[sqlite3.Row]] = defaultdict(list)
    for row in db.execute(f"SELECT * FROM verdicts WHERE result_id IN ({latest}) ORDER BY result_id, line", (model,)):
        verdicts[row["result_id"]].append(row)
    return {
        row["model"]: _outcome(row, (_check_result(verdict, row["model"], samples) for verdict in verdicts[row["id"]]))
        for row in db.execute(f"SELECT * FROM results WHERE id IN ({latest})", (model,))
    }


def _outcome(row: sqlite3.Row, checks: Iterable[CheckResult]) -> ModelResult:
    return ModelResult(
        row["model"],
        row["name"],
        row["path"],
        Status(row["status"]),
        written=bool(row["written"]),
        rows=row["rows"],
        message=row["message"],
        line=row["line"],
        notes=_notes(row["notes"]),
        checks=tuple(checks),
        rolled_back=bool(row["rolled_back"]),
        changes=_changes(row["changes"]),
        remedies=tuple(map(Remedy, json.loads(row["remedies"] or "[]"))),
        seconds=row["seconds"],
    )


def _notes(encoded: str | None) -> tuple[Note, ...]:
    return tuple(map(_note, json.loads(encoded or "[]")))


def _note(stored: str | dict[str, Any]) -> Note:
    """Format 1 stored only the text, and all its notes were about rows."""
    if isinstance(stored, str):
        return Note(NoteKind.ROWS, stored)
    return Note(NoteKind(stored["kind"]), stored["text"], stored["rows"])


@lru_cache(maxsize=4096)
def _check(level: str, text: str, line: int) -> Check:
    rule: Rule | None
    try:
        rule, problem = parse_rule(text), None
    except InputError as error:
        rule, problem = None, str(error)
    return Check(Level(level), text, line, rule, problem)


def _check_result(row: sqlite3.Row, model: str, samples: dict[tuple[str, str], str]) -> CheckResult:
    check, verdict, value = _check(row["level"], row["text"], row["line"]), Verdict(row["status"]), row["value"]
    sample = samples.get((model, row["measure"])) if verdict in _OFFENDED else None
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    measurements = tuple(map(from_plain, json.loads(row["readings"])))
    return CheckResult(check, verdict, value, row["message"], tuple(json.loads(sample)) if sample else (), measurements)


def _encode_changes(changes: WriteSummary) -> dict[str, object]:
    return {
        "rows_before": changes.rows_before, "rows_after": changes.rows_after, "added": changes.added,
        "removed": changes.removed, "columns": changes.columns, "same": changes.same,
    }  # fmt: skip


def _changes(encoded: str | None) -> WriteSummary | None:
    if not encoded:
        return None
    fields = json.loads(encoded)
    return WriteSummary(
        fields["rows_before"],
        fields["rows_after"],
        fields["added"],
        fields["removed"],
        tuple(map(tuple, fields["columns"])),
        fields["same"],
    )


def run_log(db: HistoryConnection, model: str, limit: int) -> list[RunEntry]:
    rows = db.execute(
        "SELECT results.*, runs.at FROM results JOIN runs ON runs.id = run_id "
        "WHERE model = ? ORDER BY results.id DESC LIMIT ?",
        (model, limit),
    )
    return [
        RunEntry(
            row["run_id"], datetime.fromisoformat(row["at"]), row["name"], Status(row["status"]), bool(row["warned"]),
            bool(row["written"]), row["rows"], row["message"], row["seconds"], _changes(row["changes"]),
            _notes(row["notes"]),
        )
        for row in rows
    ]  # fmt: skip


def recent_statuses(db: HistoryConnection, models: Iterable[str], limit: int) -> dict[str, list[tuple[Status, bool]]]:
    """Each model's last statuses, oldest first, with whether a warning fired."""
    query = "SELECT status, warned FROM results WHERE model = ? ORDER BY id DESC LIMIT ?"
    return {model: [(Status(s), bool(w)) for s, w in db.execute(query, (model, limit))][::-1] for model in models}


def last_run(db: HistoryConnection) -> int:
    return int(db.execute("SELECT coalesce(max(id), 0) FROM runs").fetchone()[0])
