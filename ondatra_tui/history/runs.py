"""Stores the run log and each model's latest verdicts."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, tzinfo
from functools import lru_cache

import msgspec

from ondatra_tui.checks.check import Check, Level
from ondatra_tui.checks.evaluate import CheckResult, evaluate
from ondatra_tui.checks.measurement import Measurement, Verdict, from_plain, to_plain
from ondatra_tui.checks.observation import extremes_by_window
from ondatra_tui.checks.syntax.grammar import parse_rule
from ondatra_tui.checks.windows.marks import Mark
from ondatra_tui.errors import InputError
from ondatra_tui.hashing import digest
from ondatra_tui.history.database import HistoryConnection, insert
from ondatra_tui.history.encoding import from_object, metric_name, to_json
from ondatra_tui.history.failures import FailureRecorder, Untried
from ondatra_tui.history.observations import record_measurements, record_staleness
from ondatra_tui.project.project import Project
from ondatra_tui.redaction import redact
from ondatra_tui.results import ModelResult, Note, Remedy, RunEntry, Status, WriteSummary

_OFFENDED = {Verdict.FAIL, Verdict.ACCEPTED}
_ALL_READINGS_UP_TO = 200


def record_run(
    db: HistoryConnection,
    at: datetime,
    trigger: str,
    seconds: float,
    results: Iterable[ModelResult],
    project: Project | None = None,
    untried: Untried | None = None,
) -> int:
    run_id = insert(db, "runs", {"at": at.isoformat(), "trigger": trigger, "seconds": round(seconds, 4)})
    latest = db.execute("SELECT models.*, notes FROM models JOIN results ON results.id = result_id")
    known = {row["model"]: row for row in latest}
    failures = FailureRecorder(db, project, run_id, at, untried or {})
    order = {key: place for place, key in enumerate(project.models if project else ())}
    for result in sorted(results, key=lambda result: order.get(result.model_key, 0)):
        key, summary, last = result.model_key, result_digest(result), known.get(result.model_key)
        same = last is not None and summary == last["result_digest"]
        # A repeated note is logged once, and a run without any keeps the last.
        has_new_notes = last and result.notes and last["notes"] != to_json([note._asdict() for note in result.notes])
        if changed := not same or result.written or result.rolled_back or has_new_notes:
            if last is not None:  # only the latest result keeps its measurements, and repeated verdicts are kept once
                retire = "DELETE FROM verdicts" if same else "UPDATE verdicts SET readings = NULL, marks = NULL"
                db.execute(f"{retire} WHERE result_id = ?", (last["result_id"],))
            result_id = _record_result(db, run_id, result, at)
            db.execute(
                "INSERT INTO models (model, result_id, result_digest) VALUES (?1, ?2, ?3) "
                "ON CONFLICT DO UPDATE SET result_id = ?2, result_digest = ?3",
                (key, result_id, summary),
            )
            record_measurements(db, result, result_id, at)
        if trigger == "run":  # the dashboard runs whenever it is open, which says nothing of the schedule
            record_staleness(db, result, at)
        definition = project and _definition(project, key)
        if redefined := last is None or definition != last["definition"]:
            db.execute("UPDATE models SET definition = ? WHERE model = ?", (definition, key))
        if changed or redefined or result.measured or result.warned or result.status is not Status.OK:
            failures.follow(result, redefined=redefined, saved=redefined and trigger == "watch" and bool(known))
    failures.finish()
    return run_id


def _definition(project: Project, key: str) -> str:
    """Hash all that a save can change about a model: its file, its lineage, and the logic that its checks read."""
    model = project.models[key]
    read = [(reads.macro_digest, *map(project.lineages.get, reads.tables)) for reads in model.check_reads.values()]
    return digest(project.lineages[key], model.text, *read)


def result_digest(result: ModelResult) -> str:
    """Hash the status, table and measurements, leaving out ages, which grow by themselves."""
    table = result.version
    version = table and (table.fingerprint, table.source_hash, table.upstream_hash)
    checks = []
    for ran in result.checks:
        values = [(one.value, one.newest_at, bool(one.open_until)) for one in ran.measurements]
        checks.append((ran.check.level, ran.check.text, ran.check.key, ran.check.line, ran.verdict, values))
    status = (result.status, result.quarantined) if result.quarantined else result.status
    return digest(status, result.status is Status.FAILED or result.message, result.path, version, checks)


def _record_result(db: HistoryConnection, run_id: int, result: ModelResult, at: datetime) -> int:
    version = result.version
    row: dict[str, object] = {
        "run_id": run_id, "model": result.model_key, "name": result.model_name, "path": result.path,
        "status": result.status, "warned": result.warned, "written": result.written, "rows": result.rows,
        "quarantined": result.quarantined,
        "rolled_back": result.rolled_back, "content": version and version.fingerprint, "line": result.line,
        "message": result.message and redact(result.message),
    }  # fmt: skip
    nested = {
        "notes": [note._asdict() for note in result.notes],
        "remedies": result.remedies,
        "new_files": result.new_files,
        "newest": version and version.newest,
        "changes": result.changes and result.changes._asdict(),
    }
    row |= {name: to_json(value) for name, value in nested.items() if value}
    result_id = insert(db, "results", row | {"seconds": round(result.seconds, 4)})
    for check in result.checks:
        metric = check.check.key and metric_name(check.check.key)
        insert(db, "verdicts", _verdict_row(check) | {"result_id": result_id, "measure": metric})
        if check.verdict in _OFFENDED:
            sample = {"at": at.isoformat(), "rows": to_json(check.sample)}
            insert(db, "samples", {"model": result.model_key, "measure": metric, **sample}, replace=True)
    return result_id


def _verdict_row(result: CheckResult) -> dict[str, object]:
    check, value = result.check, result.value
    return {
        "line": check.line, "level": check.level, "text": redact(check.text), "status": result.verdict,
        "value": redact(value) if isinstance(value, str) else None if value is None else float(value),
        "message": result.message and redact(result.message),
        "readings": to_json([to_plain(window._replace(sample=())) for window in _kept_measurements(result)]),
        "marks": encode_marks(result),
    }  # fmt: skip


def encode_marks(result: CheckResult) -> str | None:
    return msgspec.json.encode(result.marks).decode() if result.marks else None


def _kept_measurements(result: CheckResult) -> Sequence[Measurement]:
    """The measurements from which `status` can evaluate a check again. Of many groups, only failures and extremes."""
    if len(result.measurements) <= _ALL_READINGS_UP_TO:
        return result.measurements
    kept = {one.slice for one in (*extremes_by_window(result.measurements), *result.failures)}
    kept |= {mark.slice for mark in result.marks}
    return [one for one in result.measurements if one.slice in kept]


def latest_results(db: HistoryConnection, model: str | None = None) -> dict[str, ModelResult]:
    """Read the latest result of each model, or of the given one."""
    latest = "(SELECT result_id FROM models WHERE model = coalesce(?, model))"
    samples = {(row["model"], row["measure"]): row["rows"] for row in db.execute("SELECT * FROM samples")}
    checks = defaultdict(list)
    results = {row["id"]: row for row in db.execute(f"SELECT * FROM results WHERE id IN {latest}", (model,))}
    for row in db.execute(f"SELECT * FROM verdicts WHERE result_id IN {latest} ORDER BY rowid", (model,)):
        key = results[row["result_id"]]["model"]
        checks[key].append(_check_result(row, samples.get((key, row["measure"]))))
    return {row["model"]: _model_result(row, checks[row["model"]]) for row in results.values()}


def _model_result(row: sqlite3.Row, checks: Iterable[CheckResult]) -> ModelResult:
    return ModelResult(
        row["model"],
        row["name"],
        row["path"],
        Status(row["status"]),
        written=bool(row["written"]),
        rows=row["rows"],
        quarantined=row["quarantined"],
        message=row["message"],
        line=row["line"],
        notes=tuple(from_object(note, Note) for note in json.loads(row["notes"] or "[]")),
        checks=tuple(checks),
        rolled_back=bool(row["rolled_back"]),
        changes=from_object(json.loads(row["changes"]), WriteSummary) if row["changes"] else None,
        remedies=msgspec.json.decode(row["remedies"] or "{}", type=dict[Remedy, str]),
        seconds=row["seconds"],
        new_files=tuple(json.loads(row["new_files"] or "[]")),
    )


@lru_cache(maxsize=4096)
def _check(level: str, text: str, line: int | None) -> Check:
    try:
        return Check(Level(level), text, line, parse_rule(text))
    except InputError as error:
        return Check(Level(level), text, line, None, str(error))


def _check_result(row: sqlite3.Row, sample: str | None) -> CheckResult:
    check, verdict, value = _check(row["level"], row["text"], row["line"]), Verdict(row["status"]), row["value"]
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    measurements = tuple(map(from_plain, json.loads(row["readings"] or "[]")))
    marks = msgspec.json.decode(row["marks"] or "[]", type=tuple[Mark, ...])
    rows = tuple(json.loads(sample)) if sample and verdict in _OFFENDED else ()
    result = CheckResult(
        check, verdict, value, row["message"], rows, measurements, marks=marks, recorded_metric=row["measure"]
    )
    if verdict not in _OFFENDED or not (check.rule and measurements):
        return result
    again = evaluate(check, measurements, datetime.now(UTC), marks)  # which of the measurements failed is not stored
    return replace(result, reported=again.reported, failures=again.failures)


def run_log(db: HistoryConnection, model: str) -> Iterator[RunEntry]:
    """Read a model's results, newest first and without their checks."""
    query = "SELECT results.*, at FROM results JOIN runs ON runs.id = run_id WHERE model = ? ORDER BY results.id DESC"
    for row in db.execute(query, (model,)):
        yield RunEntry(row["run_id"], datetime.fromisoformat(row["at"]), bool(row["warned"]), _model_result(row, ()))


def log_between(
    db: HistoryConnection, model: str, start: datetime, end: datetime
) -> tuple[RunEntry | None, list[RunEntry]]:
    """Read a model's last result before a period, and those in it, oldest first."""
    entries: list[RunEntry] = []
    for entry in run_log(db, model):
        if entry.at < start:
            return entry, entries[::-1]
        if entry.at <= end:
            entries.append(entry)
    return None, entries[::-1]


def latest_zone(db: HistoryConnection) -> tzinfo:
    """The project's time zone, as the latest run had it."""
    row = db.execute("SELECT at FROM runs ORDER BY id DESC LIMIT 1").fetchone()
    return (row and datetime.fromisoformat(row[0]).tzinfo) or UTC


def recent_statuses(db: HistoryConnection, models: Iterable[str], limit: int) -> dict[str, list[tuple[Status, bool]]]:
    """Each model's last statuses, oldest first, with whether a warning fired."""
    query = "SELECT status, warned FROM results WHERE model = ? ORDER BY id DESC LIMIT ?"
    return {model: [(Status(s), bool(w)) for s, w in db.execute(query, (model, limit))][::-1] for model in models}
