"""Ticks for a log axis that stay readable when it spans less than a few decades."""

import math
from collections.abc import Sequence

from matplotlib import ticker
from matplotlib.axes import Axes

NARROW, VERY_NARROW = 200, 6  # ratios of an axis's two ends


class Locator(ticker.LogLocator):
    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        low, high = super().nonsingular(v0, v1)
        return (low / 2, high * 2) if math.isclose(low, high) else (low, high)

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        low, high = sorted((vmin, vmax))
        if not 0 < high < NARROW * low:
            return super().tick_values(vmin, vmax)
        if high < VERY_NARROW * low:
            even = ticker.MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high)
            return [x for x in even if x > 0]
        return ticker.LogLocator(subs=(1, 2, 5), numticks=99).tick_values(low, high)


class Formatter(ticker.LogFormatterSciNotation):
    def __call__(self, x: float, pos: int | None = None) -> str:
        low, high = sorted(self.axis.get_view_interval())  # type: ignore[union-attr]
        return f"{x:.10g}" if high < NARROW * low else super().__call__(x, pos)


def logarithmic(ax: Axes, axis: str) -> None:
    getattr(ax, f"set_{axis}scale")("log")
    ticked = getattr(ax, f"{axis}axis")
    ticked.set_major_locator(Locator())
    ticked.set_major_formatter(Formatter())
    ticked.set_minor_formatter(ticker.NullFormatter())
