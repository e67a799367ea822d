"""Stores the days that the user marked or accepted as incidents, so that later backtests apply them too."""

from datetime import date

from ondatra_tui.history.database import HistoryConnection, insert, tables


def incident_days(db: HistoryConnection, model: str) -> set[date]:
    rows = db.execute("SELECT day FROM incident_days WHERE model = ?", (model,))
    return {date.fromisoformat(row["day"]) for row in rows}


def remember_day(db: HistoryConnection, model: str, day: date) -> None:
    insert(db, "incident_days", {"model": model, "day": day.isoformat()}, replace=True)


def mark_incident(db: HistoryConnection, model: str, day: date, *, marked: bool) -> int:
    """Mark or clear a day, and return how many observations it has."""
    count = db.execute(
        """UPDATE measurements SET incident = ?
        WHERE series_id IN (SELECT id FROM series WHERE model = ?)
            AND substr(at, 1, 10) = ? AND observation AND NOT superseded""",
        (marked, model, day.isoformat()),
    ).rowcount
    if marked and count:
        remember_day(db, model, day)
    else:
        tables(db).table("incident_days").delete_where("model = ? AND day = ?", [model, day.isoformat()])
    return count
