"""A large view or external table hashes its text only where something depends on that."""

import duckdb
import pytest

from ondatra_tui.measure import profiles, unstored

KINDS = {"external": ("", "kind: external", "table: shop.main.orders"), "view": ("FROM shop.main.orders", "kind: view")}


@pytest.fixture(params=KINDS)
def orders(request, project, monkeypatch):
    """Writes the model, with these checks, of a table in another file that counts as large."""
    monkeypatch.setattr(unstored, "MIN_ROWS", 10)
    monkeypatch.setattr(unstored, "LARGE", 10)
    project.write("config/shop.sql", "ATTACH 'shop.duckdb' AS shop (READ_ONLY);")
    write(project, "CREATE TABLE orders AS SELECT 'k' || i AS id, i AS amount, 'ok' AS note FROM range(100) t(i)")
    return lambda *checks: project.model("s.orders", *KINDS[request.param], *checks)


def write(project, statement):
    with duckdb.connect(project.root / "shop.duckdb") as connection:
        connection.execute(statement)


def versions(project, *statements):
    """The number of contents that the history tells apart, with a run before and after each statement."""
    project.run()
    for statement in statements:
        write(project, statement)
        project.run()
    with project.workspace().history.reading() as history:
        return history.execute("SELECT count(DISTINCT content) FROM results WHERE model = 's.orders'").fetchone()[0]


def test_text_that_nothing_reads_makes_no_new_version(project, orders):
    orders("audit: id UNIQUE")
    assert versions(project, "UPDATE orders SET note = 'new'") == 1
    assert versions(project, "UPDATE orders SET amount = -1 WHERE amount = 5") == 2


@pytest.mark.parametrize("check", ["note IN (ok, new)", "row_count > 0 BY note", "row_count_change < 10%"])
def test_text_that_a_check_depends_on_makes_a_new_version(project, orders, check):
    orders(f"warning: {check}")
    assert versions(project, "UPDATE orders SET note = 'new'") == 2


def test_a_repeated_key_is_found_though_the_fingerprint_stays(project, orders):
    orders("audit: id UNIQUE")
    assert project.run().code == 0
    write(project, "UPDATE orders SET id = 'k1' WHERE id = 'k2'")
    assert project.run().values("s.orders") == [1]


def test_a_reader_that_is_added_later_follows_every_change(project, orders):
    orders("audit: id UNIQUE")
    project.run()
    source = "shop.main.orders" if "external" in (project.root / "models/s/orders.sql").read_text() else "s.orders"
    project.model("s.notes", f"SELECT max(note) AS note FROM {source}")
    for note in ("one", "two"):
        write(project, f"UPDATE orders SET note = '{note}'")
        project.run()
        assert project.column("FROM s.notes") == [note]


def test_an_acceptance_lasts_until_any_value_changes(project, orders):
    orders("audit: max(amount) < 5")
    assert project.run("s.orders", "--accept", "max(amount)").code == 0
    assert project.run().code == 0
    write(project, "UPDATE orders SET note = 'new'")
    assert project.run().code == 1


def test_a_view_whose_unread_column_throws_is_an_error(project, orders):
    project.model("s.orders", "SELECT amount, note::UUID AS note FROM shop.main.orders", "kind: view")
    assert project.run().statuses() == {"s.orders": "error"}


def test_a_table_of_nothing_but_text_is_checked(project, orders):
    write(project, "ALTER TABLE orders DROP amount")
    orders("audit: id UNIQUE")
    assert project.run().values("s.orders") == [0]


def test_a_reader_that_was_away_does_not_miss_a_change(project, orders):
    project.model("s.base", "FROM shop.main.orders")
    project.model("s.orders", "FROM s.base", "kind: view")
    project.run()
    for note in ("one", "two"):
        reader = project.model("s.notes", "SELECT max(note) AS note FROM s.orders")
        project.run()
        assert project.run().written() == {"s.base"}
        reader.unlink()
        write(project, f"UPDATE orders SET note = '{note}'")
        project.run()
    project.model("s.notes", "SELECT max(note) AS note FROM s.orders")
    project.run()
    assert project.column("FROM s.notes") == ["two"]


def test_a_profile_counts_the_nulls_of_ids_that_it_does_not_sample(project, monkeypatch):
    query = "SELECT if(i % 4 = 0, NULL, 'k' || i) AS id, i AS amount, 'n' || i % 2 AS note FROM range(400) t(i)"
    project.model("s.sampled", query)
    project.run()
    monkeypatch.setattr(profiles, "MIN_ROWS", 10)
    project.model("s.counted", query)
    project.run()
    with project.workspace().history.reading() as history:
        sampled, counted = (row[0] for row in history.execute("SELECT columns FROM profiles"))
    assert sampled == counted


@pytest.mark.parametrize("model", [("", "kind: external", "table: main.src"), ("FROM src", "kind: view")])
def test_an_unhashed_source_is_checked_again_after_each_outside_write(project, monkeypatch, model):
    monkeypatch.setattr(unstored, "MIN_ROWS", 10)
    project.sql("CREATE TABLE src AS SELECT 'k' || i AS id FROM range(100) t(i)")
    project.model("s.a", *model, "warning: id UNIQUE")
    assert project.run().values("s.a") == [0]
    assert "up to date" in project.call("run").output
    for repeats in (1, 2):
        project.sql(f"UPDATE src SET id = 'k0' WHERE id = 'k{repeats}'")
        assert project.run().values("s.a") == [repeats]
    project.model("s.b", "SELECT count(DISTINCT id) AS n FROM src")
    project.run()
    project.sql("UPDATE src SET id = 'k0' WHERE id = 'k3'")
    assert project.run().values("s.a") == [3]
    assert project.column("FROM s.b") == [97]
