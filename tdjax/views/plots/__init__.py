"""Figures of a result. Each returns the matplotlib Axes that it drew on.

They share these keywords:
    only: the variants to show, by their labels, as in `only={"c": [0.3, 1]}`.
    labels: a new name for each variant that is shown.
    ax: the Axes to draw on; by default a new one.
    legend: whether to have one.
    tex: whether to draw "$…$" in a label as a formula.
"""

from tdjax.views.plots.choice import draw
from tdjax.views.plots.figures.against import against
from tdjax.views.plots.figures.comparison import comparison
from tdjax.views.plots.figures.coverage import coverage
from tdjax.views.plots.figures.heatmap import heatmap
from tdjax.views.plots.figures.normality import distance, qq
from tdjax.views.plots.figures.proof import proof
from tdjax.views.plots.figures.quantiles import quantiles
from tdjax.views.plots.figures.replay import replay
from tdjax.views.plots.figures.survival import survival
from tdjax.views.plots.files import save
from tdjax.views.plots.numbers import table

__all__ = [
    "against",
    "comparison",
    "coverage",
    "distance",
    "draw",
    "heatmap",
    "proof",
    "qq",
    "quantiles",
    "replay",
    "save",
    "survival",
    "table",
]
