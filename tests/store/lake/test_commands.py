import pytest

from tests.harness import count
from tests.ui.driver import dashboard

pytestmark = pytest.mark.portable

DAYS = "SELECT DATE '2026-01-01' + i::INTEGER AS day, 10 + i % 3 AS amount FROM range(45) t(i)"


def test_a_warning_is_backtested_tuned_and_promoted(project):
    project.model("sales", DAYS, "warning: mean(amount) < 11 OVER LAST 1d OF day")
    project.run()
    project.json("backtest", "sales")
    assert len(project.json("history", "sales", "mean")) == 45
    assert project.json("tune", "sales", "mean")[0]["breaches"] == 30
    project.json("tune", "sales", "mean", "--write")
    project.run()
    project.json("promote", "sales", "mean")
    assert project.run()["main.sales"]["checks"][0]["level"] == "audit"
    assert project.json("suggest", "sales")
    assert project.json("sql", "SELECT count(*) AS days FROM sales") == [{"days": 45}]


async def test_the_dashboard_shows_a_run_and_then_a_save(project):
    project.model("mart.orders", count(3), "audit: row_count < 5")
    async with dashboard(project) as user:
        await user.sees("✓1")
        project.model("mart.orders", count(9), "audit: row_count < 5")
        await user.sees("rolled back")
    assert project.commits() == ["Run mart.orders"]
