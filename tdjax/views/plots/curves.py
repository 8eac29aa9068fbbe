"""Lines and bands on a log axis, where nothing may vanish for being zero, huge or infinite.

A `ceiling` is the largest size of value that an axis follows. Larger ones are marked on its edge.
"""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from matplotlib.typing import ColorType
from numpy.typing import ArrayLike

from tdjax.views.plots import canvas, ticks
from tdjax.views.plots.canvas import Style

BEYOND = 1e12  # a stand-in for infinity lies this many times past the last value that counts
LARGEST = 1e100  # matplotlib's log axes overflow well before a float does
LINEAR = 0.03  # A signed axis is linear if most values reach this share of the largest.
FLOOR = 1e-6  # Otherwise it is logarithmic, down to this share at most.
OUTLYING = 1e6  # the ratio of a runaway value to the next below it
REFERENCE: Style = {"color": canvas.INK, "lw": 0.8}


def value_axis(
    ax: Axes,
    values: ArrayLike,
    ceiling: float,
    axis: str = "y",
    own: bool = False,
    limits: ArrayLike = (),
) -> None:
    """Make an axis logarithmic; or linear around zero, if the values are signed.

    It holds the values and their `limits` from the start, as a zero is drawn far below them all.
    """
    values = np.asarray(values)
    sizes = np.abs(values[(values != 0) & (np.abs(values) <= ceiling)])
    if not is_signed(values, own):
        ticks.logarithmic(ax, axis)
    elif sizes.size and (small := np.quantile(sizes, 0.2)) < LINEAR * sizes.max():
        least = 10 ** np.floor(np.log10(max(small, FLOOR * sizes.max())))
        getattr(ax, f"set_{axis}scale")("symlog", linthresh=least)
    follow(ax, np.r_[values.ravel(), np.ravel(limits)], ceiling, axis)
    if not own and not np.isfinite(getattr(ax.dataLim, f"interval{axis}")).all():
        top = 1 if ceiling == LARGEST else ceiling  # Nothing is on the scale, so any will do.
        follow(ax, [top / 1e3, top], axis=axis)


def below_outliers(values: ArrayLike) -> float:
    """A ceiling under the values that stand far above the rest, if up to half of them do."""
    sizes = np.abs(np.ravel(values))
    sizes = np.sort(sizes[sizes > 0].clip(max=LARGEST))
    # Probabilities and small errors may span any range, so only a gap that ends above 1 counts.
    gaps = sizes[1:] > OUTLYING * np.maximum(sizes[:-1], 1)
    gaps[: (len(sizes) - 1) // 2] = False
    return 100 * sizes[gaps.argmax()] if gaps.any() else LARGEST


def is_signed(values: np.ndarray, own: bool) -> bool:
    """Whether the axis must show 0. A user's `own` 0 is a value like any other, as in a count."""
    return bool(((values <= 0) if own else (values < 0)).any())


def follow(ax: Axes, values: ArrayLike, ceiling: float = LARGEST, axis: str = "y") -> None:
    """Widen one axis to hold those of the values that it can show."""
    values = np.ravel(values).astype(float)
    kept = np.abs(values) <= ceiling
    if getattr(ax, f"get_{axis}scale")() == "log":
        kept &= values > 0
    ax.update_datalim(np.c_[values[kept], values[kept]], axis == "x", axis == "y")


def drawable(ax: Axes, values: ArrayLike, ceiling: float, axis: str = "y") -> np.ndarray:
    """The values, with those off the scale moved to a finite place far outside the view."""
    scale = getattr(ax, f"get_{axis}scale")()
    top = ceiling * (2 if scale == "linear" else BEYOND)
    least = min(getattr(ax.dataLim, f"minpos{axis}"), ceiling)
    return np.clip(np.asarray(values, float), least / BEYOND if scale == "log" else -top, top)


def line(
    ax: Axes,
    x: np.ndarray,
    y: np.ndarray,
    ceiling: float = LARGEST,
    infinite: str = "infinite",
    **style: Any,
) -> None:
    """Draw a curve. Triangles on the edges stand for the values that the axis does not reach."""
    follow(ax, x, axis="x")
    follow(ax, y, ceiling)
    ax.add_artist(Line2D(x, drawable(ax, y, ceiling), **{"lw": 1.5, "ms": 4, **style}))
    log = ax.get_yscale() == "log"
    edges = [
        (infinite, y == np.inf, 1, "^", "full"),
        ("off the scale", (y > ceiling) & (y < np.inf), 1, "^", "none"),
        ("zero" if log else "far below the scale", y == 0 if log else y < -ceiling, 0, "v", "none"),
    ]
    for label, there, height, marker, fill in edges:
        if there.any():
            look: Style = {"marker": marker, "fillstyle": fill, "ls": "", "ms": 5}
            canvas.key(ax, label, **look)
            look |= {"color": style["color"], "transform": ax.get_xaxis_transform()}
            at = _spaced(x[there])
            marks = Line2D(at, np.full(len(at), height), clip_on=False, **look)
            ax.add_artist(marks).set_in_layout(False)


def band(
    ax: Axes,
    at: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    ceiling: float,
    colour: ColorType,
    axis: str = "y",
) -> None:
    """An interval along `axis` at each position. An infinite limit takes it to the edge."""
    follow(ax, [lower, upper], ceiling, axis)
    outline = np.c_[np.r_[at, at[::-1]], drawable(ax, np.r_[lower, upper[::-1]], ceiling, axis)]
    outline = outline if axis == "y" else outline[:, ::-1]
    ax.add_collection(PolyCollection([outline], color=colour, alpha=0.2, lw=0), autolim=False)


def estimate(
    ax: Axes,
    steps: np.ndarray,
    limits: dict[str, np.ndarray],
    interim: np.ndarray,
    ceiling: float,
    infinite: str = "infinite",
    **style: Any,
) -> None:
    """A curve in its band. A method tuned for the last step has a result only there."""
    if not interim.any() and len(steps) > 1:
        band(ax, steps, limits["lower"], limits["upper"], ceiling, style["color"])
        line(
            ax,
            steps,
            limits["estimate"],
            ceiling,
            infinite,
            markevery=max(1, len(steps) // 6),
            **style,
        )
        return
    if interim.any():
        line(ax, steps, limits["estimate"], ceiling, infinite, **unfinished(ax, style))
    last = {**style, "marker": style.get("marker") or "o", "ms": 5, "zorder": 3}
    line(ax, steps[-1:], limits["estimate"][-1:], ceiling, infinite, **last)
    ends = np.array([limits["lower"][-1], limits["upper"][-1]])
    follow(ax, ends, ceiling)
    ax.add_artist(Line2D(steps[[-1, -1]], drawable(ax, ends, ceiling), color=style["color"], lw=1))


def reference(ax: Axes, label: str, height: float) -> None:
    """A level to judge the curves by."""
    canvas.key(ax, label, **REFERENCE)
    ax.axhline(height, **REFERENCE)


def unfinished(ax: Axes, style: Style) -> Style:
    """The look of a method before the horizon that it is tuned for."""
    canvas.key(ax, "interim: tuned for the last step", ls=":", lw=1.1)
    return {"color": style["color"], "ls": ":", "lw": 1.1}


def _spaced(values: np.ndarray, most: int = 30) -> np.ndarray:
    return values[np.unique(np.linspace(0, len(values) - 1, most).astype(int))]
