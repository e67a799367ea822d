"""Writes the files of a new project."""

from pathlib import Path

from ondatra_tui.errors import RefusedError
from ondatra_tui.project.files import DBT_PROJECT_FILE

_FILES = {
    "data/orders.csv": """\
id,placed,status,amount
1,2026-01-05,paid,42.50
2,2026-01-05,shipped,18.00
3,2026-01-06,paid,99.90
4,2026-01-06,refunded,12.25
5,2026-01-07,paid,64.00
""",
    "models/raw/orders.sql": """\
-- @description: The orders, as exported. This file builds the table raw.orders.
-- @constraint: id PRIMARY KEY
-- @audit: min(amount) >= 0  -- put a minus in data/orders.csv, and watch the write roll back
-- @warning: status IN (paid, shipped, refunded)
SELECT id, placed, status, amount::DECIMAL(12, 2) AS amount
FROM 'data/orders.csv'
""",
    "models/mart/revenue.sql": """\
-- @description: Revenue for each day. It runs after raw.orders, because it reads it.
-- @audit: row_count > 0
-- @warning: mean(revenue) BETWEEN 10 AND 500
SELECT placed AS day, count(*) AS orders, sum(amount) AS revenue
FROM raw.orders
WHERE status <> 'refunded'
GROUP BY ALL
""",
}
_IGNORED = "*.duckdb\n*.duckdb.wal\n"


def write_starter(folder: Path) -> list[str]:
    """Write the starter files without overwriting any, and return those created."""
    if (folder / DBT_PROJECT_FILE).exists():
        raise RefusedError(f"{folder} is a dbt project, which works as it is; start with `ondatra-tui watch`")
    if any((folder / "models").rglob("*.sql")):
        raise RefusedError(f"{folder.resolve()} is a project already: it has models")
    if taken := [path for path in _FILES if (folder / path).exists()]:
        raise RefusedError(f"{folder / taken[0]} exists already; start the project in another folder")
    files = _FILES if (folder / ".gitignore").exists() else _FILES | {".gitignore": _IGNORED}
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, encoding="utf-8")
    return list(files)
