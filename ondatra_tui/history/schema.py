"""The history's tables. A change to them needs a new format, and its step in `upgrades`."""

import sqlite3
import sys
from importlib.abc import MetaPathFinder
from threading import get_ident


class _WithoutDataFrames(MetaPathFinder):
    """Hides pandas and numpy from one thread. sqlite-utils would import them, which takes a fifth of a second."""

    def __init__(self) -> None:
        self._thread = get_ident()

    def find_spec(self, fullname: str, *_: object, **__: object) -> None:
        if fullname in {"pandas", "numpy"} and get_ident() == self._thread:
            raise ModuleNotFoundError(fullname)


def create_tables(connection: sqlite3.Connection) -> None:
    sys.meta_path = [finder := _WithoutDataFrames(), *sys.meta_path]
    try:
        from sqlite_utils import Database
    finally:
        sys.meta_path = [other for other in sys.meta_path if other is not finder]
    db = Database(connection, execute_plugins=False)

    db.table("runs").create({"id": int, "at": str, "trigger": str, "seconds": float}, pk="id")
    # A result is logged when a model did work, or when anything in its verdicts changed.
    db.table("results").create(
        {"id": int, "run_id": int, "model": str, "name": str, "path": str, "status": str, "warned": int}
        | {"written": int, "rolled_back": int, "rows": int, "quarantined": int, "message": str, "line": int}
        | {"seconds": float, "notes": str, "remedies": str, "changes": str, "new_files": str, "newest": str}
        | {"content": str},
        pk="id",
        foreign_keys=[("run_id", "runs", "id")],
        defaults={"quarantined": 0},
    ).create_index(["model"])
    db.table("models").create(
        {"model": str, "result_id": int, "result_digest": str, "definition": str, "profiled_content": str},
        pk="model",
        foreign_keys=[("result_id", "results", "id")],
    )
    db.table("verdicts").create(
        {"result_id": int, "line": int, "level": str, "text": str, "status": str, "value": float}
        | {"message": str, "measure": str, "readings": str, "marks": str},
        foreign_keys=[("result_id", "results", "id")],
    ).create_index(["result_id"])
    db.table("samples").create({"model": str, "measure": str, "at": str, "rows": str}, pk=("model", "measure"))

    db.table("incidents").create({"id": int, "model": str, "accepted": int}, pk="id")
    db.table("failures").create(
        {"id": int, "incident_id": int, "run_id": int, "model": str, "name": str, "measure": str, "position": int}
        | {"text": str, "at": str, "start": str, "end": str, "parts": str, "message": str, "cause": str}
        | {"blocking": int, "rolled_back": int, "saved": int, "outcome": str},
        pk="id",
        foreign_keys=[("incident_id", "incidents", "id"), ("run_id", "runs", "id")],
    ).create_index(["model", "outcome"]).create_index(["incident_id"])

    # A series is one metric, whatever its check's level and threshold, with hashes of the data that it last saw.
    db.table("series").create(
        {"id": int, "model": str, "measure": str, "observations": int, "reconstructions": int}
        | {"last_result_id": int, "last_content": str, "last_arrival": str, "last_value": str}
        | {"committed_content": str, "committed_lineage": str},
        pk="id",
        foreign_keys=[("last_result_id", "results", "id")],
        defaults={"observations": 0, "reconstructions": 0},
    ).create_index(["model", "measure"], unique=True)
    flags = ("observation", "edit", "reconstructed", "rolled_back", "open", "superseded")
    db.table("measurements").create(
        {"id": int, "series_id": int, "result_id": int, "failure_id": int, "at": str, "epoch": float, "value": float}
        | {"value_text": str, "value_type": str, "base": float, "note": str, "readings": str}
        | dict.fromkeys(flags, int),
        pk="id",
        foreign_keys=[("series_id", "series", "id"), ("result_id", "results", "id"), ("failure_id", "failures", "id")],
        not_null=flags,
        defaults=dict.fromkeys(flags, 0),
    ).create_index(["series_id", "superseded", "epoch"]).create_index(["series_id"]).create_index(["result_id"])
    db.execute("CREATE INDEX idx_measurements_edits ON measurements (series_id) WHERE edit AND NOT rolled_back")
    db.execute("CREATE INDEX idx_measurements_open ON measurements (series_id, superseded, open) WHERE open")
    db.table("records").create(
        {"series_id": int, "rule": str, "judged_to": int, "not_passing": str},
        pk=("series_id", "rule"),
        foreign_keys=[("series_id", "series", "id")],
    )
    db.table("profiles").create(
        {"id": int, "model": str, "at": str, "epoch": float, "period_seconds": int, "rows": int, "content": str}
        | {"reconstructed": int, "rolled_back": int, "columns": str},
        pk="id",
    ).create_index(["model", "period_seconds", "epoch"])

    # The views are for people who query the file. No code reads them.
    db.create_view(
        "observations",
        """SELECT series.model, series.measure, point.at, coalesce(value, value_text) AS value, note, reconstructed,
    point.rolled_back, incident_id AS incident
FROM series JOIN measurements point ON series_id = series.id LEFT JOIN failures ON failures.id = failure_id
WHERE observation AND NOT superseded""",
    )
    db.create_view(
        "latest_verdicts",
        """SELECT model, line, level, text, status, value, message
FROM models JOIN verdicts USING (result_id)""",
    )
