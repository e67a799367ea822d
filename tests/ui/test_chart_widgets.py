from datetime import UTC, datetime, timedelta
from functools import partial

from textual.app import App

from ondatra_tui.advice.replay import Replay
from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.checks.syntax.grammar import parse_rule
from ondatra_tui.presentation.charts.drift import bands_chart, shares_comparison
from ondatra_tui.presentation.charts.palette import MONO
from ondatra_tui.results import HistoryPoint
from ondatra_tui.ui.themes import palette_of
from ondatra_tui.ui.widgets.charts import Chart, TrendChart

START = datetime(2026, 1, 1, tzinfo=UTC)
POINTS = [HistoryPoint(START + timedelta(days=day), Measurement(100 + day)) for day in range(20)]


def replay(check, points=POINTS):
    return Replay(parse_rule(check), points)


class Host(App):
    def __init__(self, chart):
        super().__init__()
        self.chart = chart

    def compose(self):
        yield self.chart


def shown(chart):
    return "\n".join(strip.text for strip in chart.render_lines(chart.outer_size.region))


async def test_keys_and_clicks_move_the_cursor():
    app = Host(chart := TrendChart())
    chart.plot(replay("max(x) <> 107"))
    async with app.run_test() as pilot:
        for key, index in [("left", 19), ("h", 18), ("home", 0), ("left", 0), ("l", 1), ("L", 7)]:
            await pilot.press(key)
            assert chart.cursor == index
        assert "107  2026-01-08  ● breach" in shown(chart)
        await pilot.press("end")
        assert chart.cursor == 19
        await pilot.click(chart, offset=(6, 5))
        assert chart.cursor == 0


async def test_the_cursor_stays_on_its_point_through_tuning_and_new_data():
    async with Host(chart := TrendChart()).run_test():
        chart.plot(replay("max(x) < 999", POINTS[5:]))
        chart.move_to(2)
        chart.plot(replay("max(x) < 110", POINTS[5:]))
        assert "╌" in shown(chart) and "●" in shown(chart)
        chart.plot(replay("max(x) < 110"))
        assert chart.cursor == 7


async def test_an_empty_chart_says_what_it_was_told_to_and_ignores_keys():
    app = Host(chart := TrendChart())
    chart.plot(None, "Press [b] to backtest")
    async with app.run_test() as pilot:
        await pilot.press("left", "end", "L")
        await pilot.click(chart)
        assert "Press [b] to backtest" in shown(chart)
        assert chart.cursor is None


async def test_a_chart_follows_every_theme_and_its_size():
    app = Host(chart := Chart())
    chart.show(partial(shares_comparison, {"[/red]": 1}, {"[/red]": 0.5}))
    async with app.run_test() as pilot:
        looks = set()
        for app.theme in ("textual-dark", "textual-light", "ansi-dark"):
            await pilot.pause()
            looks.add(next(segment.style.color for segment in chart.render_line(1) if "█" in segment.text))
        assert len(looks) == 3
        await pilot.resize_terminal(44, 7)
        assert "[/red]" in shown(chart) and len(shown(chart).splitlines()[1]) == 44


async def test_a_number_that_does_not_fit_is_seen_to_be_cut():
    app = Host(chart := Chart())
    chart.show(partial(bands_chart, [(point.at, [1_234_567] * 5) for point in POINTS]))
    async with app.run_test(size=(26, 6)):
        assert "1,234,567→1,234,…" in shown(chart)


async def test_no_color_gives_the_palette_of_fills(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    app = Host(Chart())
    async with app.run_test():
        assert palette_of(app) is MONO
