"""Stores the latest thousand column profiles of each model."""

import json
import sqlite3
from collections.abc import Sequence
from datetime import datetime

from ondatra_tui.history.database import HistoryConnection, insert
from ondatra_tui.history.encoding import from_object
from ondatra_tui.results import ColumnProfile, Profile

KEPT = 1000


def profiled_contents(db: HistoryConnection) -> dict[str, str]:
    """For each model, the fingerprint of the committed version that was last profiled."""
    return dict(map(tuple, db.execute("SELECT model, profiled_content FROM models")))


def record_profiles(db: HistoryConnection, model: str, content: str, profiles: Sequence[Profile]) -> None:
    for profile in profiles:
        epoch = profile.at.timestamp()
        delete = "DELETE FROM profiles WHERE model = ? AND period_seconds = ?"
        if profile.period:
            db.execute(f"{delete} AND epoch = ?", (model, profile.period, epoch))
        else:  # an attempt that is retried, or finally commits, is still one version
            db.execute(f"{delete} AND content = ? AND rolled_back", (model, 0, content))
        if not profile.period and not profile.rolled_back:
            db.execute("UPDATE models SET profiled_content = ? WHERE model = ?", (content, model))
        row = {"model": model, "at": profile.at.isoformat(), "epoch": epoch, "period_seconds": profile.period}
        row |= {"rows": profile.rows, "content": content, "reconstructed": profile.reconstructed}
        columns = json.dumps([column._asdict() for column in profile.columns], separators=(",", ":"))
        insert(db, "profiles", row | {"rolled_back": profile.rolled_back, "columns": columns})
    beyond = f"SELECT id FROM profiles WHERE model = ? ORDER BY epoch DESC, id DESC LIMIT -1 OFFSET {KEPT}"
    db.execute(f"DELETE FROM profiles WHERE id IN ({beyond})", (model,))


def read_profiles(db: HistoryConnection, model: str, *, periods: bool, limit: int) -> list[Profile]:
    """Read the latest profiles, oldest first: of whole versions, or of periods as long as the last one profiled."""
    length = "SELECT period_seconds FROM profiles WHERE model = ?1 AND period_seconds ORDER BY id DESC LIMIT 1"
    rows = db.execute(
        f"SELECT * FROM profiles WHERE model = ?1 AND period_seconds = ({length if periods else 0}) "
        "ORDER BY epoch DESC, id DESC LIMIT ?2",
        (model, limit),
    )
    return [_profile(row) for row in rows][::-1]


def _profile(row: sqlite3.Row) -> Profile:
    columns = tuple(from_object(column, ColumnProfile) for column in json.loads(row["columns"]))
    flags = bool(row["reconstructed"]), bool(row["rolled_back"])
    return Profile(datetime.fromisoformat(row["at"]), row["rows"], columns, row["period_seconds"], *flags)
