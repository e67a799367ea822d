"""What every writer promises."""

import pytest

from ondatra_tui.store.connection import Connection
from tests.write.days import LAST


@pytest.mark.parametrize("options", [(), ("--dry-run",)])
@pytest.mark.parametrize("directives", [(), ("kind: append", "incremental: id"), ("kind: merge", "unique_key: id")])
def test_a_query_is_executed_once_after_an_edit_upstream(project, monkeypatch, directives, options):
    project.model("ids", "SELECT range::TEXT || 'a' AS name, range AS id FROM range(1, 3)")
    query = "SELECT *, 'mine' AS v FROM ids"
    if "incremental: id" in directives:
        query, directives = f"{query} WHERE id > {LAST}", (*directives, "incremental_initial: 0")
    project.model("t", query, *directives)
    project.run()
    project.model("ids", "SELECT range::TEXT || 'a' AS name, range AS id FROM range(1, 4)")
    statements, run = [], Connection.rows
    monkeypatch.setattr(Connection, "rows", lambda conn, sql: statements.append(sql) or run(conn, sql))
    assert project.run(*options).code == 0
    assert sum("'mine'" in sql and sql.startswith("CREATE") for sql in statements) == 1
