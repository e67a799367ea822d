"""Writes new files: those of a starter project, or an external model for a table that has none."""

import re
from collections.abc import Iterable
from pathlib import Path

from ondatra_tui.errors import RefusedError, UnavailableError
from ondatra_tui.project.edit import NewFile
from ondatra_tui.project.files import DBT_PROJECT_FILE
from ondatra_tui.project.model import Kind, Model
from ondatra_tui.project.native import model_from_text, table_name
from ondatra_tui.project.project import Project
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.sql.references import table_key
from ondatra_tui.store.errors import MissingDatabase
from ondatra_tui.store.state.contents import table_names
from ondatra_tui.workspace.task import Task
from ondatra_tui.workspace.workspace import Workspace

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


def model_for_table(task: Task, name: str) -> Model | None:
    """Return the model that checks this table, or else a new one that has no file yet. None if there is no table."""
    if not (parts := table_name(name) or table_name(identifier(*name.split(".")))):
        return None
    # The project's own database may not exist yet, when all of its tables are in attached ones.
    read_only = not task.project.config.attaches
    try:
        with task.session(read_only=read_only) as session, session.conn() as conn:
            tables = [table.shortest(conn) for table in table_names(conn) if table.answers_to(parts)]
    except MissingDatabase:
        return None
    if len(tables) > 1:
        raise UnavailableError(f"{name} could be any of {', '.join('.'.join(table) for table in tables)}")
    if not tables:
        return None
    key = table_key(*tables[0])
    existing = next((model for model in task.project.models.values() if model.relation_key == key), None)
    if not existing and task.workspace.dbt:
        raise RefusedError(f"{name} is not part of this project; declare it as a source, or build it with a model")
    return existing or _new_model(task.project, tables[0])


def new_model_file(workspace: Workspace, model: Model, warnings: Iterable[str]) -> NewFile:
    lines = (*model.text.splitlines(keepends=True), *(f"-- @warning: {text}\n" for text in warnings))
    return NewFile(workspace.root, model.path, 1, (), lines)


def _new_model(project: Project, source: tuple[str, ...]) -> Model:
    schema, table = (re.sub(r"[^\w -]", "_", part) for part in source[-2:])
    if table_key(schema, table) in project.models and len(source) == 3:
        table = f"{re.sub(r'[^a-zA-Z0-9]', '_', source[0])}_{table}"
    key, path = table_key(schema, table), f"models/{schema}/{table}.sql"
    if key in project.models:
        raise RefusedError(f"{project.models[key].path} has the name {key}; write the model yourself, with @table")
    text = f"-- @kind: {Kind.EXTERNAL}\n"
    if source != (schema, table):
        text += f"-- @table: {'.'.join(part if part.isidentifier() else identifier(part) for part in source)}\n"
    return model_from_text(Model(key, schema, table, path), text, project.config)
