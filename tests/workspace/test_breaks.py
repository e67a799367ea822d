"""An edit that removes or retypes a column lists the models that it breaks."""

import pytest


@pytest.fixture
def shop(project):
    project.model("raw.o", "SELECT 1 AS id, 5 AS amount")
    project.model("mid.o", "SELECT id,\n  amount\nFROM raw.o")
    project.model("mart.star", "FROM mid.o", "description: all", "audit: amount > 0")
    project.model("mart.total", "SELECT\n\n  sum(amount) AS total FROM mart.star")
    project.model("mart.ids", "SELECT id FROM mid.o")
    assert project.run().code == 0
    return project


def places(report):
    notes = (note for name in report for note in report[name]["note_details"])
    return sorted(note["text"].split()[0] for note in notes if note["kind"] == "break")


EVERY_PLACE = ["models/mart/star.sql:2", "models/mart/total.sql:3", "models/mid/o.sql:2"]


@pytest.mark.parametrize("options", [(), ("--dry-run",)])
def test_a_removed_column_lists_every_model_that_needs_it_however_far_down(shop, options):
    shop.model("raw.o", "SELECT 1 AS id")
    report = shop.run(*options)
    assert places(report) == EVERY_PLACE
    assert "breaks after raw.o lost amount" in report["mart.total"]["notes"][0]
    assert (report["mart.ids"]["status"], report["mart.ids"]["notes"]) == ("blocked", [])
    assert shop.sql("FROM mart.star") == [(1, 5)]


def test_a_write_that_was_rolled_back_lists_what_it_would_break(shop):
    shop.model("raw.o", "SELECT 1 AS id", "audit: id > 1")
    assert places(shop.run()) == EVERY_PLACE
    assert shop.sql("FROM raw.o") == [(1, 5)]


def test_a_retyped_column_lists_only_the_models_that_cannot_take_the_type(shop):
    shop.model("raw.o", "SELECT 1 AS id, '5' AS amount", "audit: id > 1")
    report = shop.run()
    assert places(report) == ["models/mart/total.sql:3"]
    assert "retyped amount to VARCHAR" in report["mart.total"]["notes"][0]


def test_models_outside_the_run_are_listed_on_stderr(shop):
    shop.model("raw.o", "SELECT 1 AS id")
    done = shop.call("run", "raw.o")
    assert done.exit_code == 0
    assert [place for place in EVERY_PLACE if place not in done.stderr] == []


def test_a_lost_key_is_listed_at_its_directive(shop):
    shop.model("mart.log", "FROM mid.o", "kind: merge", "unique_key: amount")
    shop.run()
    shop.model("raw.o", "SELECT 1 AS id")
    assert "models/mart/log.sql:2" in places(shop.run())


def test_an_added_column_lists_nothing(shop):
    shop.model("raw.o", "SELECT 1 AS id, 5 AS amount, 2 AS more", "audit: id > 1")
    assert places(shop.run()) == []
