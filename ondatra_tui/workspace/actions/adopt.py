"""Makes an external model for a table that has no model."""

import re
from collections.abc import Iterable

from ondatra_tui.errors import RefusedError, UnavailableError
from ondatra_tui.project.edit import NewFile
from ondatra_tui.project.model import Kind, Model
from ondatra_tui.project.native.directives import table_name
from ondatra_tui.project.native.reader import model_from_text
from ondatra_tui.project.project import Project
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.sql.references import table_key
from ondatra_tui.store.errors import MissingDatabase
from ondatra_tui.store.lookup import table_names
from ondatra_tui.workspace.events import Listener
from ondatra_tui.workspace.workspace import Workspace


def model_for_table(workspace: Workspace, project: Project, name: str, listener: Listener) -> Model | None:
    """Return the model that checks this table, or else a new one that has no file yet. None if there is no table."""
    if not (parts := table_name(name) or table_name(identifier(*name.split(".")))):
        return None
    # The project's own database may not exist yet, when all of its tables are in attached ones.
    read_only = not project.config.attaches
    try:
        with workspace.session(project, listener, read_only=read_only) as session, session.conn() as conn:
            tables = [table.shortest(conn) for table in table_names(conn) if table.answers_to(parts)]
    except MissingDatabase:
        return None
    if len(tables) > 1:
        raise UnavailableError(f"{name} could be any of {', '.join('.'.join(table) for table in tables)}")
    if not tables:
        return None
    key = table_key(*tables[0])
    existing = next((model for model in project.models.values() if model.relation_key == key), None)
    if not existing and workspace.dbt:
        raise RefusedError(f"{name} is not part of this project; declare it as a source, or build it with a model")
    return existing or _new_model(project, tables[0])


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
