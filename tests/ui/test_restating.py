from tests.ui.driver import dashboard
from tests.write.days import BY_DAY, DAILY, FILES, LAST, RAW, archive, day, deliver


def with_a_bad_last_day(project):
    project.model("raw", f"{FILES} WHERE d > {LAST}", *RAW, "warning: max(v) < 50 OVER LAST 1d OF d")
    project.model("totals", DAILY, "kind: append", *BY_DAY)
    deliver(project, 0, 1)
    project.run()
    deliver(project, 2, v=99)
    project.run()


async def test_t_restates_an_incident_after_showing_the_counts(project):
    with_a_bad_last_day(project)
    deliver(project, 2)
    async with dashboard(project) as user:
        await user.settles()
        await user.press("i")
        await user.sees("1 open")
        await user.press("T")
        await user.sees(f"Restate {day(2)}", "main.raw: 3 changed", "main.totals: 1 changed")
        await user.press("y")
        await user.sees("0 open", "Restated")
    assert project.column("SELECT v FROM totals") == [30] * 3


async def test_t_shows_the_rows_that_a_window_would_lose(project):
    with_a_bad_last_day(project)
    archive(project, 2)
    async with dashboard(project) as user:
        await user.settles()
        await user.sees("max(v) < 50")
        await user.press("T")
        await user.sees("no longer gives 3 of the 3", "main.raw: 3 removed")
        await user.press("y")
        await user.sees("Restated", "6 rows")


async def test_t_also_shows_a_loss_downstream_of_the_first(project):
    project.model("raw", f"{FILES} WHERE d > {LAST}", *RAW, "warning: max(v) < 50 OVER LAST 1d OF d")
    monthly = "SELECT month(d) AS month, sum(v) AS v FROM (FROM raw UNION ALL FROM 'other.csv') GROUP BY 1"
    project.model("totals", monthly, "kind: append", "unique_key: month")
    project.write("other.csv", f"id,d,g,v\nother,{day(0)},a,1000\n")
    deliver(project, 0, 1, 2)
    project.run()
    project.write("other.csv", f"id,d,g,v\nother,{day(-60)},a,1\n")
    archive(project, 2)
    async with dashboard(project) as user:
        await user.settles()
        await user.press("g")
        await user.sees("max(v) < 50")
        await user.press("T")
        await user.sees("raw.sql: its query no longer gives 3", "totals.sql: the right rows cannot be told")


async def test_a_refusal_names_the_loss_that_made_an_audit_fail(project):
    with_a_bad_last_day(project)
    project.model("whole", "FROM raw", "audit: row_count = 9")
    project.run()
    archive(project, 2)
    async with dashboard(project) as user:
        await user.press("i")
        await user.sees("1 open")
        await user.press("T")
        await user.sees("no longer gives 3 of the 3", "main.whole")
