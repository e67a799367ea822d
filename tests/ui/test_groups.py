"""The Trend lists a check's groups, draws its expected range, and says what caused a failure."""

from datetime import UTC, datetime, timedelta

from tests.ui.driver import dashboard

BY_STORE = "row_count AS EXPECTED OVER LAST 1d OF day BY store"


def sales(days=30, mall_on_last_day=100):
    """Three stores with 100, 200 and 300 sales a day."""
    return f"""SELECT DATE '2024-01-01' + d::INT AS day, store, 10 AS price
FROM range({days}) t(d), (VALUES ('mall', 100), ('[b]dock', 200), (NULL, 300)) s(store, size), range(300) u(n)
WHERE n < CASE WHEN store = 'mall' AND d = 29 THEN {mall_on_last_day} ELSE size END"""


async def test_the_worst_group_comes_first_and_each_has_its_own_chart(project):
    project.model("s.sales", sales(mall_on_last_day=7), f"warning: {BY_STORE}")
    async with dashboard(project) as user:
        await user.sees("▸! mall", "✓ [b]dock", "✓ NULL", "7  2024-01-30  expected", "● breach")
        await user.press("3", "j")
        await user.sees(" ! mall", "00  2024-01-30  expected", without=["▸! mall", "● breach"])
        await user.press("v")
        await user.sees("7  2024-01-30  store = mall", "in usual deviations", without=["✓ NULL"])


async def test_a_groups_chart_has_the_window_that_was_rolled_back(project):
    project.model("s.sales", sales(days=29), f"audit: {BY_STORE}")
    project.run()
    project.model("s.sales", sales(mall_on_last_day=7), f"audit: {BY_STORE}")
    async with dashboard(project) as user:
        await user.sees("▸✗ mall", "7  2024-01-30  expected", "✗ rolled back  ● breach", "Jan 1 2024")


async def test_tuning_the_width_moves_the_band(project):
    project.model("s.sales", sales(), "warning: row_count AS EXPECTED OVER LAST 1d OF day")
    project.call("backtest", "s.sales")
    async with dashboard(project, size=(80, 24)) as user:
        await user.sees("2024-01-30  expected")
        await user.press("t")
        await user.sees("▸ width", "600  2024-01-30  expected", "suggested")
        before = user.screen.splitlines()[2:10]
        await user.press("K")
        await user.sees("EXPECTED(", without=[before[0]])
        assert user.screen.splitlines()[3:10] != before[1:]


async def test_long_names_keep_the_end_that_tells_them_apart(project):
    query = "SELECT 'the shop by the old harbour, number ' || i AS store FROM range(71, 73) t(i)"
    project.model("s.a", query, "warning: row_count > 0 BY store")
    async with dashboard(project, size=(80, 24)) as user:
        await user.sees("71 1", "72 1")


async def test_selected_columns_are_listed_on_a_table_without_a_time_column(project):
    project.model("s.a", "SELECT 1 AS id, NULL::INT AS owner", "warning: COLUMNS(*) NOT NULL")
    async with dashboard(project) as user:
        await user.sees("▸! owner", "✓ id", "v shows the history")


async def test_a_recorded_failure_keeps_its_cause_and_its_new_file(project):
    project.model("s.sales", "FROM 'data/*.csv'", "audit: price > 0")
    project.write("data/1.csv", "store,price\n" + "mall,1\ndock,1\n" * 10)
    project.run()
    project.write("data/2.csv", "store,price\n" + "mall,0\ndock,1\n" * 10)
    project.run()
    async with dashboard(project, read_only=True, settled=False) as user:
        await user.sees("↳ store = mall: 10 of the 10 offending rows · new: data/2.csv")


async def test_an_open_window_is_shown_as_such(project):
    hour_ago = datetime.now(UTC) - timedelta(hours=1)
    query = f"SELECT TIMESTAMP '{hour_ago:%Y-%m-%d %H:%M}' AS sold_at"
    project.model("s.sales", query, "warning: row_count > 0 OVER LAST 1d OF sold_at COMPLETE AFTER 2d")
    async with dashboard(project) as user:
        await user.sees("passes so far, open until", "◌ open window")
