"""Compares the files of a glob with each other: finds copies, and columns that the new files lack."""

import hashlib
import re

from ondatra_tui.errors import InputError
from ondatra_tui.sources.calls import call_sql, path_list
from ondatra_tui.sources.findings import Batch
from ondatra_tui.sources.reading import Part, Reading, columns_of, grouped
from ondatra_tui.sources.versions import change_time
from ondatra_tui.sql.quoting import identifier


def refuse_copies(reading: Reading, batches: list[Batch], digests: dict[str, str]) -> None:
    """Refuse two files with the same bytes and some rows. `digests` caches their hashes, or '' if they have no rows."""
    paths = sorted((path for batch in batches for path in batch.paths), key=lambda path: (len(path), path))
    same_size = grouped(paths, lambda path: reading.stamps[path][0])
    originals: dict[object, str] = {}
    for path in (path for alike in same_size.values() if len(alike) > 1 for path in alike):
        if path not in digests:
            with open(path, "rb") as file:
                digests[path] = hashlib.file_digest(file, "sha256").hexdigest()[:32]
        partitions = re.findall(r"[^/\\]+=[^/\\]*[/\\]", path)  # the same bytes give other rows in another one
        first = originals.setdefault((digests[path], *partitions), path)
        if first != path and digests[path]:
            if reading.conn.rows(f"FROM {call_sql(reading.call.reader, path_list([path]), reading.given)} LIMIT 1"):
                raise InputError(
                    f"{path} is a copy of {first}, so its rows would be loaded twice. Remove one, give the model a "
                    "@unique_key, or select filename if both are meant"
                )
            digests[path] = ""


def lacking_columns(reading: Reading, batches: list[Batch], parts: list[Part]) -> dict[str, str]:
    """Find the columns that were never NULL, and that a new file lacks although one before it has them.
    Each is given with such a file. The reading remembers what was found."""
    earlier = reading.setting.earlier
    times = {path: change_time(reading.stamps[path]) for batch in batches for path in batch.paths}
    new = {path for path, time in times.items() if time > earlier.seen_until}
    nullable: list[str] = []
    absent: list[str] = []
    lacking: dict[str, str] = {}
    for name, holders in columns_of(batches).items():
        if len(holders) == len(batches) or not reading.memory.columns.get(name):
            continue
        having = {path for batch, _ in holders for path in batch.paths}
        after = min(having) if having <= new else ""  # new files count as having come in the order of their names
        without = [path for path in new - having if path > after]
        if name in earlier.nullable:
            nullable.append(name)
        elif without or name in earlier.absent:
            has_null = _has_null(reading, parts, having & new if name in earlier.absent else having, name)
            (nullable if has_null else absent).append(name)
            lacking |= {name: max(without)} if without and not has_null else {}
    still = list(lacking) if new else [name for name in earlier.lacking if name in absent]
    reading.remember(seen_until=max(times.values()), nullable=nullable, absent=absent, lacking=still)
    return lacking


def _has_null(reading: Reading, parts: list[Part], paths: set[str], name: str) -> bool:
    subsets = (part._replace(paths=[path for path in part.paths if path in paths]) for part in parts)
    reads = (reading.relation([part]) for part in subsets if part.paths)
    return any(reading.conn.rows(f"SELECT 1 FROM {read} WHERE {identifier(name)} IS NULL LIMIT 1") for read in reads)
