"""The look that the figures share: a new Axes, colours, words and the legend."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar, copy_context
from functools import wraps
from typing import Any, ParamSpec

from matplotlib import pyplot, rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.lines import Line2D
from matplotlib.mathtext import MathTextParser

from tdjax.engine.experiment import Experiment
from tdjax.problem.errors import InputError
from tdjax.views.tables import latex
from tdjax.views.text import pieces

# Okabe and Ito's colour-blind safe palette, without its faint yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "osDPXp*h"  # triangles are kept for values beyond an edge
INK = "0.35"
WIDTH, HEIGHT = 5.2, 3.5  # inches
OURS = "tdjax"  # the id of a figure that tdjax made, and so may resize
KEYS_INSIDE = 5  # a longer legend stands beside the Axes
CHARACTERS_INSIDE = 60  # and so does a wider one
MOST_TICKS = 24

NAMES = {
    "potential": r"potential $f(\theta) - f(\theta^*)$",
    "param_error": r"parameter error $\Vert\theta - \theta^*\Vert^2$",
    "value_error": r"value error $\Vert\Phi(\theta - \theta^*)\Vert_D^2$",
    "true_error": r"true error $\Vert\Phi\theta - V\Vert_D^2$",
    "bellman_error": "projected Bellman error",
    "sup_norm": r"largest norm $\mathrm{sup}_t\,\Vert\theta_t\Vert$",
    "quadratic": r"quadratic $Q_t$",
    "drift": r"drift $D_t$",
    "markov_noise": r"Markov noise $B_t$",
    "martingale": r"martingale $M_t$",
    "remainder": r"remainder $R_t$",
    "sup_martingale": r"$\mathrm{sup}_t\,|M_t|$",
}
WITHOUT_FEATURES = {
    "value_error": r"value error $\Vert Q - Q^*\Vert_D^2$",
    "true_error": r"true error $\Vert Q - Q^*\Vert_D^2$",
    "bellman_error": r"residual $\Vert b - A\theta\Vert^2$",
}


Style = dict[str, Any]  # matplotlib's keywords for an artist
P = ParamSpec("P")

# The keywords `legend` and `tex` of the figure that is being drawn.
_LEGEND, _TEX = ContextVar("legend", default=True), ContextVar("tex", default=False)


def figure(draw: Callable[P, Axes]) -> Callable[P, Axes]:
    """Applies a figure's keywords `legend` and `tex`, so that it need not hand them down."""

    @wraps(draw)
    def drawn(*arguments: P.args, **options: P.kwargs) -> Axes:
        context, wants_legend = copy_context(), bool(options.get("legend", True))
        context.run(_LEGEND.set, wants_legend)
        context.run(_TEX.set, bool(options.get("tex")))
        ax = context.run(draw, *arguments, **options)
        ax.autoscale_view()  # once, to all that `curves.follow` was given
        if not wants_legend and (box := ax.get_legend()):
            box.remove()
        return ax

    return drawn


def axes(ax: Axes | None, width: float = WIDTH, height: float = HEIGHT) -> Axes:
    """The user's Axes as it is, or a new one."""
    if ax is not None:
        if not isinstance(ax, Axes):
            raise InputError(f"ax: found {type(ax).__name__}. Pass one matplotlib Axes.")
        return ax
    whole, new = pyplot.subplots(figsize=(width, height), layout="constrained")
    whole.set_gid(OURS)
    new.spines[["top", "right"]].set_visible(False)
    new.grid(color="0.92", linewidth=0.6)
    new.set_axisbelow(True)
    return new


def plain(text: str) -> str:
    """A user's words, safe from being read as a formula or, after a `_`, left out of a legend."""
    if rcParams["text.usetex"]:
        return latex.escaped(text, _TEX.get())
    parts = pieces(text, _TEX.get())
    shown = (_checked(x) if is_formula else x.replace("$", r"\$") for x, is_formula in parts)
    return "\N{ZERO WIDTH SPACE}" * text.startswith("_") + "".join(shown)


def _checked(formula: str) -> str:
    try:
        MathTextParser("path").parse(formula)
    except ValueError:
        raise InputError(
            f"tex: matplotlib cannot draw {formula}. Correct it, or hand all text to LaTeX with "
            'rcParams["text.usetex"].'
        ) from None
    return formula


def name_ticks(axis: Axis, words: Sequence[str]) -> None:
    """Put words at the positions 0, 1, 2 and so on. Of very many, only some are shown."""
    stride = -(-len(words) // MOST_TICKS)
    ticks = [*map(plain, words[::stride])]
    slanted = isinstance(axis, XAxis) and len(ticks) * max(map(len, ticks)) > 45
    slant: Style = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    axis.set_ticks(range(len(words))[::stride], ticks, size="small", **slant)


def axis_name(statistic: str, experiment: Experiment) -> str:
    """A statistic's name and formula. For a method without features, the formula has no Φ."""
    if statistic in experiment.own.names:
        return plain(statistic)
    has_features = experiment.methods[0].takes_features
    return NAMES[statistic] if has_features else WITHOUT_FEATURES.get(statistic, NAMES[statistic])


def level_name(q: float) -> str:
    return "median" if q == 0.5 else f"{q:.10g} quantile"


def key(ax: Axes, label: str, **style: Any) -> None:
    """Add an entry for the legend, unless the Axes has it already."""
    if not any(line.get_label() == label for line in ax.lines):
        ax.add_artist(Line2D([], [], label=label, **{"color": INK, "markersize": 4.5, **style}))


def legend(ax: Axes, title: str | None = None, beside: bool = False) -> None:
    """Add the legend. A figure that tdjax made grows to hold one that stands beside the Axes."""
    if not (_LEGEND.get() and (labels := ax.get_legend_handles_labels()[1])):
        return
    look: Style = {"title": title, "fontsize": "small", "title_fontsize": "small"}
    if len(labels) <= KEYS_INSIDE and max(map(len, labels)) <= CHARACTERS_INSIDE and not beside:
        ax.legend(loc="best", edgecolor="none", **look)
        return
    box = ax.legend(
        loc="upper left", bbox_to_anchor=(1.02, 1), borderaxespad=0, frameon=False, **look
    )
    if (whole := ax.figure.figure).get_gid() == OURS:
        extent, (width, height) = box.get_window_extent(), whole.get_size_inches()
        width = max(width, WIDTH - 0.6 + extent.width / whole.dpi)
        whole.set_size_inches(width, max(height, 0.7 + extent.height / whole.dpi))
