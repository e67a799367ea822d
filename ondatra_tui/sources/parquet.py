"""Reads Parquet files. Only their footers are examined, unless they give a column different types."""

from collections.abc import Iterator

from ondatra_tui.errors import InputError
from ondatra_tui.sources.calls import PARQUET, call_sql, path_list
from ondatra_tui.sources.findings import Batch, Shape
from ondatra_tui.sources.reading import FILE, ROWS, Holders, Part, Reading
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.types import NULL_TYPE, TEXT, is_number

_READ_ALIKE = ("binary_as_string", "int96_as")
_SCHEMA = "name, type, type_length, repetition_type, num_children, converted_type, scale, precision, logical_type"
_TOO_WIDE = "too wide"  # the remark on a decimal of over 38 digits, which DuckDB reads as DOUBLE
_CHANGED = "TRY_CAST(TRY_CAST({0} AS {1}) AS {2}) IS DISTINCT FROM {0}"


class ParquetReading(Reading):
    """A column's only form is its type. The answers to questions about its values are kept as remarks."""

    def examine(self, paths: list[str]) -> Iterator[Batch]:
        if empty := [path for path in paths if not self.stamps[path][0]]:
            yield Batch(empty, Shape())
        if not (paths := [path for path in paths if self.stamps[path][0]]):
            return
        schema = f"list(({_SCHEMA}) ORDER BY column_id)"
        wide = "min(name) FILTER (precision > 38)"
        with self.explained(paths):
            files = f"SELECT file_name, {schema} AS schema, {wide} AS wide FROM parquet_schema({path_list(paths)})"
            schemas = f"SELECT list(file_name), wide FROM ({files} GROUP BY 1) GROUP BY schema, wide"
            for alike, too_wide in self.conn.rows(schemas):
                # A schema stays true without the file that it was read from, so no file is named for it.
                columns = self.conn.columns(self._read(alike[:1]))
                yield Batch(alike, Shape({ROWS: ""}, {name: Shape({type_: ""}) for name, type_ in columns.items()}))
                self.remarks[_TOO_WIDE] |= dict.fromkeys(alike if too_wide else (), too_wide)

    def plan(self) -> list[Part]:
        if self.remarks[_TOO_WIDE] and "double" not in self.names:
            path, name = min(self.remarks[_TOO_WIDE].items())
            raise InputError(
                f"{path}: {name} is a decimal of over 38 digits, which DuckDB would round. "
                "Cast it to DOUBLE in the query to confirm that, or save it with fewer digits"
            )
        options = self.options_without("union_by_name")
        replace: dict[int, dict[str, str]] = {id(batch): {} for batch in self.batches}
        types = {}
        for name, holders in self.holders().items():
            stored = self.stored.get(name)
            filled = holders
            if len({stored or _type(*holders[0]), *(_type(*holder) for holder in holders)}) > 1:
                filled = [holder for holder in holders if self._any(*holder, "{} IS NOT NULL")]
            types[name] = type_ = self._common_type(name, filled) if filled else stored or _type(*holders[0])
            for batch, spelling in holders:
                if _type(batch, spelling) != type_:
                    value = identifier(spelling) if (batch, spelling) in filled else "NULL"
                    replace[id(batch)][spelling] = f"{value}::{type_}"
        self.remember(columns={name: "" if one == NULL_TYPE else one for name, one in types.items()})
        return [Part(batch.paths, options, replace[id(batch)]) for batch in self.batches]

    def _common_type(self, name: str, holders: Holders) -> str:
        """A type that keeps every value: the one that DuckDB would pick for a union, or else DOUBLE or text."""
        types = list(dict.fromkeys(_type(*holder) for holder in holders))
        if len(types) == 1:
            return types[0]
        wide = self.conn.columns(f"({' UNION ALL '.join(f'SELECT NULL::{type_} AS x' for type_ in types)})")["x"]
        for candidate in [] if "BOOLEAN" in types else [wide, *["DOUBLE"] * all(map(is_number, types))]:
            others = [holder for holder in holders if _type(*holder) != candidate]
            if candidate != TEXT and not any(self._any(*one, _CHANGED, candidate, _type(*one)) for one in others):
                return candidate
        if self.stored.get(name) != TEXT:
            path = self.newest(path for batch, _ in holders for path in batch.paths)
            self.note(path, f"{name} is read as text, as the files have it as {' and '.join(types)}")
        return TEXT

    def _any(self, batch: Batch, name: str, template: str, *types: str) -> bool:
        """Whether a value of a column meets a condition. Each file is asked once."""
        condition = template.format(identifier(name), *types)
        answers = self.remarks[condition]
        if not any(map(answers.get, batch.paths)) and (paths := [path for path in batch.paths if path not in answers]):
            with self.explained(paths):
                read = self._read(paths, filename=literal(FILE))
                rows = self.conn.rows(f"SELECT {FILE} FROM {read} WHERE {condition} LIMIT 1")
            answers |= {rows[0][0]: "yes"} if rows else dict.fromkeys(paths, "")
        return any(map(answers.get, batch.paths))

    def _read(self, paths: list[str], **more: str) -> str:
        options = {name: value for name, value in self.given.items() if name in _READ_ALIKE}
        return call_sql(PARQUET, path_list(paths), options | {"hive_partitioning": "false"} | more)


def _type(batch: Batch, name: str) -> str:
    return next(iter(batch.shape.fields[name].forms))
