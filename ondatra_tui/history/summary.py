"""Adds to each row of `series` the counts and the bounds of its observations, and the triggers that keep them.

The counts are exact. The bounds cover every observation that is not open, and never narrow again. A bound is NULL once
an observation has lacked that figure. A rule that passes the bounds therefore passes all of those observations.
"""

import sqlite3

_COUNTS = ("observations", "reconstructions")
_BOUNDS = (("low", "min", "9e999"), ("high", "max", "-9e999"), ("high_percent", "max", "-9e999"))
_SUMMARIZED = "observation, superseded, reconstructed, open, low, high, high_percent"


def add_summary(db: sqlite3.Connection) -> None:
    for name in _COUNTS:
        db.execute(f"ALTER TABLE series ADD COLUMN {name} INTEGER NOT NULL DEFAULT 0")
    for name, _, empty in _BOUNDS:
        db.execute(f"ALTER TABLE series ADD COLUMN {name} FLOAT DEFAULT {empty}")
    _fill(db)
    widen = [f"{name} = iif(NEW.open, {name}, {end}({name}, NEW.{name}))" for name, end, _ in _BOUNDS]
    add, remove = _count("NEW", "+", *widen), _count("OLD", "-")
    for name, event, body in (
        ("inserted", "INSERT", add),
        ("updated", f"UPDATE OF {_SUMMARIZED}", remove + add),
        ("deleted", "DELETE", remove),
    ):
        db.execute(f"CREATE TRIGGER measurement_{name} AFTER {event} ON measurements BEGIN {body}END")


def _fill(db: sqlite3.Connection) -> None:
    """Summarize the observations of format 1, none of which is open."""
    bounds = (f"iif(count({name}) < count(*), NULL, coalesce({end}({name}), {empty}))" for name, end, empty in _BOUNDS)
    db.execute(
        f"""UPDATE series SET (observations, reconstructions, low, high, high_percent) = (
            SELECT count(*), total(reconstructed), {", ".join(bounds)}
            FROM measurements WHERE series_id = series.id AND superseded = 0 AND observation)"""
    )


def _count(row: str, sign: str, *assignments: str) -> str:
    """The statement that counts a trigger's NEW or OLD row in or out, if it is an observation."""
    counts = f"observations = observations {sign} 1", f"reconstructions = reconstructions {sign} {row}.reconstructed"
    return (
        f"UPDATE series SET {', '.join((*counts, *assignments))} "
        f"WHERE id = {row}.series_id AND {row}.observation AND NOT {row}.superseded; "
    )
