"""Each workflow by key, judged by the screen and by the files."""

import pytest

from tests.harness import rows
from tests.ui.driver import DAILY_MEAN, SALES, dashboard


def backtested(project, *more):
    file = project.model("sales", SALES, f"warning: {DAILY_MEAN}", *more)
    project.json("backtest", "sales")
    return file


def head(file):
    return file.read_text().splitlines()[0]


async def test_save_see_the_rollback_inspect_rows_and_fix(project):
    project.model("prices", rows("id, price", "1, 5"), "audit: row_count > 0", "constraint: price > 0")
    project.model("totals", "SELECT sum(price) AS total FROM prices")
    async with dashboard(project, size=(80, 24)) as user:
        project.model("prices", rows("id, price", "1, 5", "7, -4.5"), "audit: row_count > 0", "constraint: price > 0")
        await user.sees("✗ main.prices rolled back, table unchanged · models/prices.sql:2", "⊘ main.totals", "▸✗ const")
        await user.press("]", "]")
        await user.sees("1 offending row · price > 0", "-4.5   7")
        await user.press("v")
        await user.sees("The stored table · 1 row", without=["-4.5   7"])

        project.model("prices", rows("id, price", "1, 5", "7, 4.5"), "audit: row_count > 0", "constraint: price > 0")
        await user.sees("✓2", "The stored table · 2 rows")
        await user.press("]")
        await user.sees("1 added · 1 → 2 rows", "price  INTEGER → DECIMAL")
        await user.press("]")
        await user.sees("first build", "rolled back")
    assert project.column("SELECT total FROM totals") == [9.5]


async def test_backtest_tune_promote_and_undo(project):
    file = project.model("sales", SALES, f"warning: {DAILY_MEAN}  -- keep me")
    project.model("report", "SELECT count(*) AS n FROM sales")
    original = file.read_bytes()
    async with dashboard(project) as user:
        await user.sees("collecting")
        await user.press("b")
        await user.sees("Backtested 1 of 1 check over 40 periods of day", "noisy · fired on 8 of 40")
        await user.press("t")
        await user.sees("would have fired on 8 of 40")
        await user.press("5", "2")
        await user.sees("would have fired on 24 of 40  (as saved: 8)", "mean(price) < 52 OVER")
        await user.press("up")
        await user.sees("would have fired on 16 of 40")
        await user.press("u", "P")
        await user.sees("- -- @warning", "+ -- @audit", "No past run would have", "A rollback blocks main.report")
        assert file.read_bytes() == original

        await user.press("enter")
        await user.sees("Promoted to @audit in models/sales.sql:1", "✓ audit")
        assert head(file).startswith("-- @audit: mean(price) < ")
        assert head(file).endswith("OVER LAST 1d OF day  -- keep me")
        await user.press("z")
        await user.sees("Undone: promoted to @audit", "! warning")
        assert file.read_bytes() == original


async def test_tuning_saves_only_what_can_be_read_and_only_over_what_it_read(project):
    file = project.model("sales", SALES, "warning: mean(price) BETWEEN 10 AND 100")
    async with dashboard(project) as user:
        await user.press("t")
        await user.sees("No suggestion")
        await user.press("tab", "h", "enter")
        await user.sees("h is no threshold")
        await user.press("backspace", "9", "0", "enter")
        await user.sees("Saved the threshold", "BETWEEN 10 AND 90")
        assert head(file) == "-- @warning: mean(price) BETWEEN 10 AND 90"

        await user.settles()
        await user.press("t", "up")
        project.model("sales", SALES, "warning: mean(price) BETWEEN 1 AND 99")
        await user.press("enter")
        await user.sees("changed since it was read")
        assert head(file) == "-- @warning: mean(price) BETWEEN 1 AND 99"


async def test_tuning_a_list_adds_the_new_values_with_one_key(project):
    file = project.model("sales", "SELECT unnest(['web', '[b]till']) AS channel", "warning: channel IN ('web')")
    async with dashboard(project, size=(80, 24)) as user:
        await user.press("t")
        await user.sees("adds to the list: '[b]till'")
        await user.press("u")
        await user.sees("Saved", "passes")
        assert head(file) == "-- @warning: channel IN ('web', '[b]till')"


async def test_a_failing_warning_is_promoted_only_by_force_and_can_be_demoted(project):
    file = backtested(project)
    async with dashboard(project) as user:
        await user.press("P")
        await user.sees("it is failing now", "8 past runs would have rolled back: 2024-02-09 (54)")
        await user.press("enter")
        assert head(file).startswith("-- @warning")
        await user.press("!")
        await user.sees("the bad rows are live")
        await user.press("D")
        await user.sees("Demote to a warning?")
        await user.press("y")
        await user.sees("! warning")
        assert head(file) == f"-- @warning: {DAILY_MEAN}"


async def test_an_incident_is_marked_under_the_cursor_and_undone(project):
    backtested(project)
    async with dashboard(project) as user:
        await user.sees("noisy")
        await user.press("left", "left", "x")
        await user.sees("Marked 2024-02-08 as an incident", "53  2024-02-08  ◆ incident")
        await user.press("z")
        await user.sees("Undone", without=["◆"])


async def test_the_warnings_screen_puts_what_is_ready_first_and_promotes_it(project):
    file = backtested(project, "warning: status NOT NULL")
    async with dashboard(project) as user:
        await user.press("w")
        await user.sees("Warnings · 1 ready · 1 noisy", "▸✓ main.sales status NOT NULL")
        await user.press("P")
        await user.sees("+ -- @constraint: status NOT NULL")
        await user.press("tab", "enter")
        await user.sees("Warnings · 1 noisy")
        assert "-- @audit: status NOT NULL\n" in file.read_text()
        await user.press("enter")
        await user.sees("2 Checks · main.sales", "▸! warning")


async def test_suggested_warnings_are_added_as_ticked(project):
    file = project.model("sales", SALES)
    async with dashboard(project) as user:
        await user.sees("No checks yet: s suggests some")
        await user.press("s")
        await user.sees("[x]", "Catches")
        await user.press("a", "space", "enter")
        await user.sees("Added 1 warning", "✓ warning")
    assert file.read_text().count("-- @warning: ") == 1


async def test_a_backtest_asks_which_of_several_time_columns(project):
    project.model("sales", f"SELECT *, day + 3 AS sent FROM ({SALES})", "warning: row_count > 0")
    async with dashboard(project) as user:
        await user.press("b")
        await user.sees("Step back by this column")
        await user.press("j", "tab", "tab", "0", "enter")
        await user.sees("at least 1 period")
        await user.press("backspace", "7", "enter")
        await user.sees("over 7 periods of sent")


async def test_a_backtest_can_step_by_months(project):
    query = "SELECT DATE '2020-01-01' + i::INT AS day FROM range(90) t(i)"
    project.model("sales", query, "warning: row_count > 0")
    async with dashboard(project) as user:
        await user.sees("collecting")
        await user.press("B")
        await user.sees("Step back by this column")
        await user.press("tab", "1", "m", "o", "enter")
        await user.sees("over 3 periods of day")


async def test_a_failing_audit_is_accepted_only_on_yes(project):
    project.model("big", "SELECT 500 AS x", "audit: max(x) < 100")
    async with dashboard(project) as user:
        await user.sees("A accepts it once")
        await user.press("A")
        await user.sees("Accept this data")
        await user.press("enter", "escape", "A", "y")
        await user.sees("◆ audit", "✓1")
    assert project.column("SELECT x FROM big") == [500]


@pytest.mark.parametrize("keys", ["A", "pA"], ids=["watching", "paused"])
@pytest.mark.parametrize("kind", ["table", "append"])
async def test_a_yes_does_not_accept_data_that_came_after_the_question(project, kind, keys):
    project.write("big.csv", "x\n500\n")
    project.model("big", "FROM 'big.csv'", f"kind: {kind}", "audit: max(x) < 100")
    async with dashboard(project) as user:
        await user.sees("A accepts it once")
        await user.press(*keys)
        await user.sees("Accept this data")
        project.write("big.csv", "x\n90000\n")
        await user.until(lambda: "90,000" in user.screen or user.app.controller.watcher._saved.is_set())
        await user.press("y")
        await user.sees("changed in the meantime", "90,000", "A accepts it once")
        await user.press("A", "y")
        await user.sees("◆ audit", "✓1")


async def test_a_held_model_goes_on_forward_only_or_by_a_full_refresh(project):
    def save(*values):
        project.model("log", rows("id", *values), "kind: append", "unique_key: id")

    save("1", "2")
    async with dashboard(project) as user:
        save("3")
        await user.sees("held, nothing written", "O keeps the rows")
        await user.press("O", "y")
        await user.sees("append · 3 rows", "✓1")
        save("4")
        await user.sees("F rebuilds it")
        await user.press("F")
        await user.sees("The 3 stored rows will be replaced")
        save("5")
        await user.press("y")
        await user.sees("changed in the meantime")
        await user.settles()
        await user.press("F", "y")
        await user.sees("append · 1 row", "✓1")
    assert project.column("SELECT id FROM log") == [5]
