"""Charts in text, without Textual. Each takes data, a size and a palette, and returns lines of that size."""

from ondatra_tui.presentation.charts.bands import Quantiles, bands_chart
from ondatra_tui.presentation.charts.comparison import quantiles_comparison, shares_comparison
from ondatra_tui.presentation.charts.palette import ANSI, MONO, Palette
from ondatra_tui.presentation.charts.series import Point, Series, ThresholdLine
from ondatra_tui.presentation.charts.shares import Shares, shares_chart
from ondatra_tui.presentation.charts.sparklines import sparkline
from ondatra_tui.presentation.charts.trend import Trend, trend_chart

__all__ = [
    "ANSI",
    "MONO",
    "Palette",
    "Point",
    "Quantiles",
    "Series",
    "Shares",
    "ThresholdLine",
    "Trend",
    "bands_chart",
    "quantiles_comparison",
    "shares_chart",
    "shares_comparison",
    "sparkline",
    "trend_chart",
]
