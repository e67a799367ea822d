"""Text charts. Each function takes data, a size and a palette, and returns lines of exactly that size."""

from ondatra_tui.ui.charts.bands import Quantiles, bands_chart
from ondatra_tui.ui.charts.comparison import quantiles_comparison, shares_comparison
from ondatra_tui.ui.charts.palette import ANSI, MONO, Palette
from ondatra_tui.ui.charts.series import Point, Series, Threshold
from ondatra_tui.ui.charts.shares import Shares, shares_chart
from ondatra_tui.ui.charts.sparklines import sparkline
from ondatra_tui.ui.charts.trend import Trend, trend_chart

__all__ = [
    "ANSI",
    "MONO",
    "Palette",
    "Point",
    "Quantiles",
    "Series",
    "Shares",
    "Threshold",
    "Trend",
    "bands_chart",
    "quantiles_comparison",
    "shares_chart",
    "shares_comparison",
    "sparkline",
    "trend_chart",
]
