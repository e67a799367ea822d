"""Reads a lake's snapshots to find out who wrote which table."""

from collections import defaultdict
from collections.abc import Iterable, Set

from ondatra_tui.sql.references import table_key
from ondatra_tui.sql.tokens import tokenize
from ondatra_tui.store.backends.base import ExternalChanges
from ondatra_tui.store.connection import CATALOG, Connection

SIGNATURE = "ondatra-tui:"  # with its models' keys, between slashes, the extra info of each of our commits


class Snapshots:
    """An attached lake's snapshots. A version includes a snapshot's time, since a recreated lake restarts at 0.

    DuckLake fetches all of its snapshots for any query of them, so they are read as seldom as possible.
    """

    def __init__(self, latest: str = "") -> None:
        self.latest = latest  # the version of the last snapshot that was read
        self._own: set[int] = set()

    def version(self, conn: Connection) -> str:
        number = _current(conn)
        if not self.latest.startswith(f"{number} "):
            self._read(conn, number, number)
        return self.latest

    def note_own(self, conn: Connection) -> None:
        self._own.add(conn.value(f"FROM ducklake_last_committed_snapshot('{CATALOG}')"))

    def changes_since(self, conn: Connection, since: str | None) -> ExternalChanges | None:
        first, last = int(since.split()[0]) if since else 0, _current(conn)
        if since == self.latest and first <= last and self._own.issuperset(range(first + 1, last + 1)):
            return ExternalChanges(frozenset(), frozenset(), outside=False)
        snapshots = self._read(conn, first, last)
        if last < first or len(snapshots) != last - first + 1 or (since and snapshots[0][0] != since):
            return None  # some have expired, or this is another lake
        models: set[str] = set()
        touched: set[str] = set()
        for _, number, signature, changes in snapshots[bool(since) :]:
            if not signature.startswith(SIGNATURE):
                touched.update(*(ids for what, ids in changes.items() if not what.startswith(("schemas", "macros"))))
            elif number not in self._own:
                models.update(signature.removeprefix(SIGNATURE).split("/"))
        numbers = {int(table) for table in touched if table.isdecimal()}
        named = {_key(table) for table in touched if not table.isdecimal()}
        return ExternalChanges(frozenset(models), frozenset(named | _tables_numbered(conn, numbers)), bool(touched))

    def _read(self, conn: Connection, first: int, last: int) -> list[tuple[str, int, str, dict[str, list[str]]]]:
        rows = conn.rows(
            "SELECT snapshot_id || ' ' || epoch_us(snapshot_time), snapshot_id, coalesce(commit_extra_info, ''), "
            f"changes FROM ducklake_snapshots('{CATALOG}') WHERE snapshot_id BETWEEN {first} AND {last} "
            "ORDER BY snapshot_id ASC"
        )
        self.latest = rows[-1][0] if rows else ""
        return rows


def _current(conn: Connection) -> int:
    """Return the current snapshot, or within a transaction the one that it reads."""
    number: int = conn.value(f"FROM ducklake_current_snapshot('{CATALOG}')")
    return number


def _key(name: str) -> str:
    return table_key(*(token.value for token in tokenize(name) if token.text != "."))


def _tables_numbered(conn: Connection, numbers: Set[int]) -> set[str]:
    """Resolve table ids to names. DuckLake gives a schema only by id, so it is identified by its tables' names.
    If two schemas hold the same names both are returned, which costs a scan but misses no change."""
    if not numbers:
        return set()
    tables = conn.rows(f"SELECT schema_id, table_name, table_id FROM ducklake_table_info('{CATALOG}')")
    numbered = _grouped((schema, name) for schema, name, _ in tables)
    named = _grouped(
        conn.rows(f"SELECT schema_name, table_name FROM duckdb_tables() WHERE database_name = '{CATALOG}'")
    )
    return {
        table_key(str(schema), name)
        for number, name, table in tables
        if table in numbers
        for schema, names in named.items()
        if names == numbered[number]
    }


def _grouped(tables: Iterable[tuple[object, str]]) -> dict[object, set[str]]:
    schemas = defaultdict(set)
    for schema, name in tables:
        schemas[schema].add(name)
    return schemas
