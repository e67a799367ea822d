"""Random values, in types and columns that drift: each is stored as it was written, or the model stops."""

import csv
import io
import json
import random
from datetime import date, datetime, timedelta
from decimal import Decimal, InvalidOperation

import pytest

from tests.seeds import seeds
from tests.sources.feeds import FORMATS, KEYED, MERGE, write_parquet

pytestmark = pytest.mark.seeded

SEEDS = seeds(3)
DAY = date(2026, 1, 1)
WORDS = ["pending", "n/a", "007", "0x1F", "+49", "a, b", 'say "hi"', "Zoë", "it's", "#4", "NO", "1.2.3", "line\nbreak"]

# For each kind of value, its type in Parquet, and how to draw one.
KINDS = {
    "whole": ("INTEGER", lambda rng: rng.randint(-999, 99999)),
    "long": ("BIGINT", lambda rng: rng.randint(2**53, 2**63 - 1)),
    "huge": ("DECIMAL(30, 0)", lambda rng: rng.randint(2**64, 10**29)),
    "money": ("DECIMAL(9, 2)", lambda rng: Decimal(rng.randint(-9999, 999999)).scaleb(-2)),
    "float": ("DOUBLE", lambda rng: Decimal(repr(rng.random() * 10 ** rng.randint(-3, 12)))),
    "precise": ("DECIMAL(30, 20)", lambda rng: Decimal(rng.randint(10**20, 10**22) | 1).scaleb(-20)),
    "day": ("DATE", lambda rng: DAY + timedelta(rng.randint(0, 400))),
    "moment": ("TIMESTAMP", lambda rng: datetime(2026, 1, 1) + timedelta(microseconds=rng.randint(0, 10**13))),
    "flag": ("BOOLEAN", lambda rng: rng.random() < 0.5),
    "text": ("VARCHAR", lambda rng: rng.choice(WORDS)),
}
DRIFTS = [["whole", "money", "float"], ["whole", "long", "huge"], ["day", "moment"], ["text"], list(KINDS)]


def spelled(value):
    return str(value).lower() if isinstance(value, bool) else str(value)


def write(project, path, rng, kinds, rows):
    if path.endswith(".parquet"):
        literals = (
            ("NULL" if value is None else "'" + spelled(value).replace("'", "''") + "'" for value in row.values())
            for row in rows
        )
        values = ", ".join(f"({', '.join(row)})" for row in literals)
        casts = ", ".join(f"{name}::{KINDS[kind][0]} AS {name}" for name, kind in kinds.items())
        write_parquet(project, path, f"SELECT {casts} FROM (VALUES {values}) t({', '.join(kinds)})")
    elif path.endswith(".json"):
        objects = ["{" + ", ".join(f'"{name}": {as_json(value)}' for name, value in row.items()) + "}" for row in rows]
        project.write(path, rng.choice(["\n".join(objects), f"[{', '.join(objects)}]"]))
    else:
        text, separator = io.StringIO(), rng.choice(",;\t")
        mark = "," if separator == ";" else "."
        cells = ([as_cell(value, mark) for value in row.values()] for row in rows)
        csv.writer(text, delimiter=separator, lineterminator=rng.choice(["\n", "\r\n"])).writerows(
            [list(kinds), *cells]
        )
        project.write(path, text.getvalue())


def as_json(value):
    return str(value) if isinstance(value, Decimal) else json.dumps(value, default=str)


def as_cell(value, mark):
    return "" if value is None else str(value).replace(".", mark) if isinstance(value, Decimal) else spelled(value)


def is_same(written, text):
    """Whether the text of a stored value stands for the one that was written."""
    if written is None or text is None:
        return written is text
    try:
        if isinstance(written, int | Decimal) and not isinstance(written, bool):
            return Decimal(text.replace(",", ".")) == written
        if isinstance(written, date):
            return datetime.fromisoformat(text) == datetime.fromisoformat(str(written))
    except (InvalidOperation, ValueError):
        return False
    return text == spelled(written)


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("seed", SEEDS)
def test_every_stored_value_is_the_one_that_was_written(project, suffix, seed):
    rng = random.Random(f"{suffix} {seed}")
    project.model("o", f"FROM 'in/*.{suffix}'", *rng.choice([(), KEYED, MERGE]))
    drifts = {name: rng.choice(DRIFTS) for name in "abcd"}
    written = []
    for number in range(5):
        names = rng.sample(list(drifts), rng.choice([3, 4, 4]))
        kinds = {"id": "whole"} | {name: rng.choice(drifts[name]) for name in names}
        rows = []
        for _ in range(rng.choice([1, 5, 300])):
            # Parquet has one type for a column of a file. The other formats may change it in any row.
            own = {name: rng.choice(drifts[name]) for name in names if suffix != "parquet" and rng.random() < 0.005}
            values = {name: KINDS[own.get(name, kinds[name])][1](rng) if rng.random() < 0.9 else None for name in names}
            rows.append({"id": number * 1000 + len(rows), **values})
        write(project, path := f"in/{number}.{suffix}", rng, kinds, rows)
        line = project.run()["main.o"]
        if line["status"] != "ok":
            assert path in " ".join([line["message"], *line["notes"], *line["new_files"]]), line
            (project.root / path).unlink()
            continue
        written += rows
        columns = project.column("DESCRIBE o")
        stored = [
            dict(zip(columns, row, strict=True)) for row in project.sql("SELECT COLUMNS(*)::TEXT FROM o ORDER BY o.id")
        ]
        for row, texts in zip(written, stored, strict=True):
            assert all(is_same(row.get(name), texts.get(name)) for name in {*row, *texts}), (row, texts)
