"""Stores tables in a DuckLake. There is no lock: anyone may commit, and the later of two conflicting commits fails."""

import os
import re
from collections.abc import Mapping, Set
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ondatra_tui.errors import Cancelled, InputError, UnavailableError
from ondatra_tui.project.model import Model
from ondatra_tui.redaction import redact
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.references import table_key
from ondatra_tui.sql.tokens import tokenize
from ondatra_tui.store.backends.base import ExternalChanges, Store, refuse_if_held
from ondatra_tui.store.connection import CATALOG, Connection
from ondatra_tui.store.errors import Conflict, QueryFailed
from ondatra_tui.store.parquet_types import holds_intervals, interval_fits, parquet_type

SIGNATURE = "ondatra-tui:"  # with its models' keys, between slashes, the extra info of each of our commits
_CURRENT = f"FROM ducklake_current_snapshot('{CATALOG}')"  # within a transaction, the one that it reads
_SECRET = "_ondatra_catalog"
# DuckLake commits again by itself when another commit came first and does not conflict. That is the usual case on a
# busy lake, and its first wait of 100 ms would be most of a small model's time.
_RETRIES = "SET GLOBAL ducklake_retry_wait_ms = 2; SET GLOBAL ducklake_max_retry_count = 16"
_LOST_RACE = re.compile("Transaction conflict|Exceeded the maximum retry count")
_ADVICE = {
    "data_path is not set": "there is no lake in it yet. Make one in DuckDB, with ATTACH '…' (DATA_PATH '…')",
    "creating a new DuckLake is explicitly disabled": "there is no lake in it yet",
}
_POSTGRES = re.compile(r"(?i)postgres(?:ql)?:(?:postgres(?:ql)?:(?=//))?")
_SETTING = re.compile(r"\s*(\w+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|((?:\\.|[^\s'\\])(?:\\.|[^\s\\])*|))\s*")
_URL = re.compile(
    r"//(?:(?P<user>[^:@/?]*)(?::(?P<password>.*))?@)?(?P<hosts>[^/?@]*)(?:/(?P<dbname>[^?@]*))?(?:\?(?P<more>.*))?"
)
_HOST = re.compile(r"(?:\[(.*)\]|([^:]*))(?::(\d*))?")
_ANY_PASSWORD = re.compile(r"""(?i)(passw(?:or)?d\s*=\s*)(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\S+)""")
# The address is not quoted in the message: if it cannot be parsed, its password cannot be located and hidden.
_UNREADABLE = (
    "cannot read the ducklake: address. Write ducklake:postgres:dbname=shop host=db, with 'quotes' around a value "
    "that holds a space, or ducklake:postgres://user@db/shop"
)


class LakeStore(Store):
    """A store in a DuckLake. A version is a snapshot's number and time, since a recreated lake restarts at 0.

    DuckLake fetches all of its snapshots for any query of them, so they are read as seldom as possible.
    """

    shared = True
    parallel = False  # DuckLake 1.5 can crash with two transactions open: github.com/duckdb/ducklake/issues/1248
    alters_types = False

    def __init__(self, address: str) -> None:
        self.path, self.password = _read_address(address)
        self.address = _without_passwords(self.path)  # as it may be shown
        self._latest = ""  # the version of the last snapshot that was read
        self._own: set[int] = set()  # the snapshots that we have committed since attaching

    def attach(self, conn: Connection, *, read_only: bool) -> None:
        os.environ.setdefault("PGCONNECT_TIMEOUT", "10")  # libpq would wait for minutes on a host that is gone
        # Inlined rows would add a catalog table for each version of each model. Without inlining, checks also
        # read exactly the files that will be committed.
        options = ["READ_ONLY" if read_only else "DATA_INLINING_ROW_LIMIT 0"]
        try:
            if (password := self.password) is not None:
                conn.rows(f"CREATE OR REPLACE TEMPORARY SECRET {_SECRET} (TYPE postgres, PASSWORD {literal(password)})")
                options.append(f"META_SECRET '{_SECRET}'")
            conn.rows(f"ATTACH {literal(self.path)} AS {CATALOG} ({', '.join(options)})")
        except QueryFailed as error:
            refuse_if_held(self.address, error)
            raise UnavailableError(f"cannot open {self.address}: {_cause(error)}") from None
        with suppress(QueryFailed):  # config/ may have locked the settings
            conn.rows(_RETRIES)
        # The watcher's polls go by the snapshot's number. A writer also makes sure that the lake is the same one.
        self._latest, self._own = self._latest if read_only else "", set()

    def ping(self, conn: Connection) -> None:
        try:
            conn.rows(_CURRENT)
        except QueryFailed as error:
            raise self._lost(error) from None

    def version(self, conn: Connection) -> str:
        number = conn.value(_CURRENT)
        if not self._latest.startswith(f"{number} "):
            self._snapshots(conn, number, number)
        return self._latest

    def changes_since(self, conn: Connection, since: str | None) -> ExternalChanges | None:
        first, last = int(since.split()[0]) if since else 0, conn.value(_CURRENT)
        if since == self._latest and first <= last and self._own.issuperset(range(first + 1, last + 1)):
            return ExternalChanges(frozenset(), frozenset(), outside=False)
        snapshots = self._snapshots(conn, first, last)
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

    def _snapshots(self, conn: Connection, first: int, last: int) -> list[tuple[str, int, str, dict[str, list[str]]]]:
        rows = conn.rows(
            "SELECT snapshot_id || ' ' || epoch_us(snapshot_time), snapshot_id, coalesce(commit_extra_info, ''), "
            f"changes FROM ducklake_snapshots('{CATALOG}') WHERE snapshot_id BETWEEN {first} AND {last} "
            "ORDER BY snapshot_id ASC"
        )
        self._latest = rows[-1][0] if rows else ""
        return rows

    def state_table(self, key: str) -> str:
        """Name this model's own state table. DuckLake detects conflicts per table, so two commits conflict here
        exactly when they are for the same model, whatever they did to its data."""
        return key

    def storable(self, conn: Connection, query: str) -> str:
        source = f"FROM ({query}\n)"
        try:
            with conn.translating() as raw:
                bound = raw.sql(source)
                columns = dict(zip(bound.columns, bound.types, strict=True))
        except QueryFailed:
            if not conn.aborted:
                conn.rows(f"DESCRIBE {source}")  # the same error, with its line
            raise
        cells = [f"{cell} AS {identifier(name)}" for name, type_ in columns.items() if (cell := _cell(name, type_))]
        return f"SELECT * REPLACE ({', '.join(cells)}) {source}" if cells else source

    def commit(self, conn: Connection, *models: Model) -> None:
        names, keys = ", ".join(model.name for model in models), "/".join(model.key for model in models)
        signed = f"{literal(f'Run {names}')}, extra_info => {literal(SIGNATURE + keys)}"
        try:
            conn.rows(f"CALL ducklake_set_commit_message('{CATALOG}', 'ondatra-tui', {signed})")
            conn.rows("COMMIT")
        except QueryFailed as error:
            if _LOST_RACE.search(str(error)):
                raise Conflict from None
            raise UnavailableError(f"cannot commit {names} to {self.address}: {_cause(error)}") from None
        # Use a connection that cannot be cancelled. If this fails, the commit is later treated as external.
        with conn.raw.cursor() as raw, suppress(QueryFailed):
            self._own.add(Connection(raw).value(f"FROM ducklake_last_committed_snapshot('{CATALOG}')"))

    def rollback(self, conn: Connection) -> None:
        """Roll back. This fails if the catalog connection broke, which is then the transaction's real error."""
        try:
            conn.rows("ROLLBACK")
        except Cancelled:
            conn.rollback()
        except QueryFailed as error:
            if "no transaction is active" not in str(error):
                raise self._lost(error) from None

    def _lost(self, error: QueryFailed) -> UnavailableError:
        return UnavailableError(f"lost the catalog of {self.address}: {_cause(error)}")


def _key(name: str) -> str:
    return table_key(*(token.value for token in tokenize(name) if token.text != "."))


def _tables_numbered(conn: Connection, numbers: Set[int]) -> set[str]:
    """Resolve table ids to names. DuckLake gives a schema only by id, so it is identified by its tables' names.
    If two schemas hold the same names both are returned, which costs a scan but misses no change."""
    if not numbers:
        return set()
    tables, siblings = f"ducklake_table_info('{CATALOG}')", "list_sort(list(table_name)) AS siblings"
    by_id = f"(SELECT schema_id, {siblings} FROM {tables} GROUP BY 1)"
    by_name = f"(SELECT schema_name, {siblings} FROM duckdb_tables() WHERE database_name = '{CATALOG}' GROUP BY 1)"
    names = conn.rows(
        f"SELECT schema_name, table_name FROM {tables} JOIN {by_id} USING (schema_id) JOIN {by_name} USING (siblings) "
        f"WHERE table_id IN ({', '.join(map(str, numbers))})"
    )
    return {table_key(*name) for name in names}


def _cause(error: QueryFailed) -> str:
    """Format an error on one line, without DuckLake's internal queries and its repeats of the address."""
    text = _without_passwords(" ".join(str(error).split()))
    if advice := next((hint for sign, hint in _ADVICE.items() if sign in text), None):
        return advice
    if '"ROLLBACK"' in text:
        return "the connection broke"
    return re.sub(r'^.*(?:Unable to connect to Postgres at ".*?"|Failed to prepare COPY ".*"): ', "", text)


def _cell(name: str, type_: Any) -> str | None:
    """An expression for a column that cannot be stored as it is. It is one line, so that errors keep their lines."""
    column = identifier(name)
    if type_.id == "interval":
        complaint = literal(f"DuckLake would round the interval in {name}; store epoch() of it instead: ")
        return f"CASE WHEN NOT ({interval_fits(column)}) THEN error({complaint} || {column}) ELSE {column} END"
    if holds_intervals(type_):
        raise InputError(f"DuckLake could round the intervals inside {name}; store epoch() of them instead")
    return None if (kept := parquet_type(type_)) == str(type_) else f"{column}::{kept}"


def _without_passwords(text: str) -> str:
    """Redact the passwords that remain in an address too: a key's sslpassword, or another kind of catalog's."""
    return redact(_ANY_PASSWORD.sub(r"\1***", text))


def _read_address(text: str) -> tuple[str, str | None]:
    """The text that DuckDB attaches, and apart from that the password of a PostgreSQL catalog."""
    catalog = text.partition(":")[2]
    if postgres := _POSTGRES.match(catalog):
        rest = catalog[postgres.end() :]
        settings = _from_url(rest) if rest.startswith("//") else _from_settings(rest)
        password = settings.pop("password", None)
        return f"ducklake:postgres:{_spelled(settings)}", password
    if ":" not in catalog and "=" in catalog:
        raise UnavailableError(_UNREADABLE)
    if ":" not in catalog and re.search(r"[./]", catalog):  # a file, where a bare word would name a secret
        return f"ducklake:{Path(catalog).expanduser().resolve()}", None
    return f"ducklake:{catalog}", None


def _from_settings(text: str) -> dict[str, str]:
    settings, position = {}, 0
    while position < len(text):
        if not (match := _SETTING.match(text, position)):
            raise UnavailableError(_UNREADABLE)
        settings[match[1].lower()] = re.sub(r"\\(.)", r"\1", match[2] or match[3] or "")
        position = match.end()
    return settings


def _from_url(text: str) -> dict[str, str]:
    """Parse a URL by libpq's rules, which unlike urllib's allow several hosts and keep + as it is."""
    url = _URL.fullmatch(text)
    hosts = [match for host in url["hosts"].split(",") if (match := _HOST.fullmatch(host))] if url else []
    if not url or len(hosts) <= url["hosts"].count(","):
        raise UnavailableError(_UNREADABLE)
    settings = {name: url[name] for name in ("user", "password", "dbname")}
    settings["host"] = ",".join(host[1] or host[2] or "" for host in hosts)
    settings["port"] = ",".join(host[3] or "" for host in hosts)
    for name, sign, value in (pair.partition("=") for pair in (url["more"] or "").split("&") if pair):
        if not sign:
            raise UnavailableError(_UNREADABLE)
        settings[name.lower()] = value
    return {name: unquote(value) for name, value in settings.items() if value}


def _spelled(settings: Mapping[str, str]) -> str:
    """Format the settings in a fixed order, so that equivalent addresses share a history."""
    return " ".join(f"{name}={_quoted(value)}" for name, value in sorted(settings.items()))


def _quoted(value: str) -> str:
    return value if re.fullmatch(r"[^\s'\\]+", value) else "'" + re.sub(r"(['\\])", r"\\\1", value) + "'"
