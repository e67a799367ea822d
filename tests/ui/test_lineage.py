"""The Lineage tab, `+` selectors in the filter, and the list of what an edit breaks."""

import pytest

from ondatra_tui.ui.panes.pages import tree
from tests.ui.driver import dashboard


@pytest.fixture
def chain(project):
    project.model("a", "SELECT 1 AS id, 5 AS amount")
    project.model("b", "SELECT id, amount FROM a")
    project.model("c", "SELECT\namount FROM b")
    project.model("apart", "SELECT 1 AS id")
    return project


def test_a_model_that_two_paths_reach_is_expanded_once():
    edges = {"a": ["b", "c"], "b": ["d"], "c": ["d"], "d": ["e"], "e": []}
    drawn = [f"{guides}{key}{'*' if repeated else ''}" for guides, key, repeated in tree(edges, "a")]
    assert drawn == ["├ b", "│ └ d", "│   └ e", "└ c", "  └ d*"]


@pytest.mark.parametrize(("typed", "listed"), [("+b", "ab"), ("b+", "bc"), ("+b+", "abc"), ("a+", "abc"), ("+zz", "")])
async def test_the_filter_takes_plus_selectors(chain, typed, listed):
    async with dashboard(chain) as user:
        await user.press("/", *typed)
        await user.sees(f"{len(listed)} of 4")
        assert user.app.overview._listed() == [f"main.{name}" for name in listed]


async def test_what_an_edit_breaks_is_listed_until_it_is_mended(chain):
    async with dashboard(chain, size=(80, 24)) as user:
        await user.sees("SQL Lineage")
        await user.clicks("Lineage")
        await user.press("1", "g")
        await user.sees("Nothing upstream", "2 models downstream", "└ ✓ main.b", "  └ ✓ main.c")
        chain.model("a", "SELECT 1 AS id")
        await user.sees("✗ models/b.sql:1 breaks after main.a lost amount", "✗ models/c.sql:2", "└ ⊘ main.c")
        chain.model("a", "SELECT 1 AS id, 6 AS amount")
        await user.sees("└ ✓ main.c", without=["breaks after"])
