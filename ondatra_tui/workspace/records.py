"""The JSON lines of results and incidents, which --json prints and --on-change sends."""

import json
import math
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from json.encoder import encode_basestring_ascii as _quoted

from ondatra_tui.checks.check import Check, Rule, Value
from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.checks.limits import expected_limits, value_of
from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.history.incidents import Incident
from ondatra_tui.project.model import ImportedCheck
from ondatra_tui.redaction import redact
from ondatra_tui.results import ModelResult

Json = dict[str, object]

_LISTED_FAILURES = 100


def to_json(value: object) -> str:
    """Encode like `json.dumps`, but redact credentials. Decimals keep every digit, and NaN and infinity become text."""
    if isinstance(value, str):
        return _quoted(redact(value))
    if value is None:
        return "null"
    if isinstance(value, int):
        return str(value).lower()
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_quoted(str(key))}: {to_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(to_json, value)) + "]"
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, datetime):
        value = value.astimezone(UTC).isoformat().replace("+00:00", "Z")
    return json.dumps(str(value) if isinstance(value, float) and not math.isfinite(value) else value)


def full_message(result: ModelResult) -> str | None:
    """Explain why the model is not ok, and whether its bad rows are live."""
    return f"{result.message}\nThe bad rows are live." if result.live else result.message_with_commands


def model_record(result: ModelResult) -> Json:
    return {
        "model": result.model_name,
        "status": result.status,
        "written": result.written,
        "rows": result.rows,
        "quarantined": result.quarantined,
        "message": full_message(result),
        "checks": [check_record(check) for check in result.checks],
        "path": result.path,
        "rolled_back": result.rolled_back,
        "live": result.live,
        "new_files": result.new_files,
        "notes": [note.text for note in result.notes],
        "note_details": [{"kind": note.kind, "text": note.text, "rows": note.rows} for note in result.notes],
        "seconds": round(result.seconds, 4),
    }


def check_record(result: CheckResult) -> Json:
    check, reported = result.check, result.reported or Measurement()
    return {
        **declaration(check),
        **({"name": check.name, "path": check.path} if isinstance(check, ImportedCheck) else {}),
        "status": result.verdict,
        "value": finite(result.value),
        "message": result.message,
        "sample": result.sample,
        **_place(reported),
        **expectation_record(check.rule, reported),
        "causes": [cause._asdict() for cause in result.causes],
        "failures": [
            _place(failure) | {"value": finite(result.value if failure is reported else value_of(check.rule, failure))}
            for failure in result.failures[:_LISTED_FAILURES]
            if check.rule
        ],
    }


def expectation_record(rule: Rule | None, measurement: Measurement) -> Json:
    """The expected value and its range. A side that the rule does not judge is null."""
    if not (rule and rule.expected and measurement.expected):
        return dict.fromkeys(("expected", "low", "high"))
    low, high = map(finite, expected_limits(rule, measurement))
    return {"expected": measurement.expected.expected, "low": low, "high": high}


def _place(measurement: Measurement) -> Json:
    window, group, column = measurement.slice
    return {"window": window and window.date, "group": dict(group) or None, "column": column}


def finite(value: Value | None) -> Value | None:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def declaration(check: Check) -> Json:
    return {"level": check.level, "text": check.text, "line": check.line}


def incident_record(incident: Incident) -> Json:
    return {
        "id": incident.id,
        "model": incident.name,
        "first": incident.first.isoformat(),
        "last": incident.last.isoformat(),
        "open": incident.is_open,
        "verdict": incident.verdict,
        "note": incident.note,
        "cause": incident.cause,
        "models": incident.models,
        "checks": incident.checks,
    }
