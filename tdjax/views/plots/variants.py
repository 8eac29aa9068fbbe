"""The variants of a result that a figure shows: their names, looks and numbers."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.typing import ColorType
from numpy.typing import ArrayLike

from tdjax.engine import subsets
from tdjax.methods.guarantees import theorem
from tdjax.methods.method import Method
from tdjax.problem.analysis import Facts
from tdjax.problem.errors import InputError
from tdjax.problem.solutions import Solution
from tdjax.results.description import axis_names
from tdjax.results.intervals import LIMITS
from tdjax.results.names import known_statistic
from tdjax.results.result import Result
from tdjax.results.selection import choices, picks_of
from tdjax.studies.certificate import Certificate, certify
from tdjax.views.plots import canvas, curves
from tdjax.views.plots.canvas import Style

Only = Mapping[str, ArrayLike] | None  # by swept dimension: a label, or a list of them
Labels = Sequence[str] | None

MOST_KEYS, SAMPLE_KEYS = 24, 12  # past the first count, a legend names only the second
RUNAWAY = 1e3  # An axis never follows iterates that are this many times R_base away.
ASTRAY = 10  # Nor does it follow those this far away, if other variants stay nearer.
HEADROOM = 10  # It then ends at this multiple of the nearer variants' highest value.
IN_VALUES = {"potential", "value_error", "true_error", "bellman_error"}  # scale with φ∞²


@dataclass(frozen=True, eq=False)
class Variant:
    """One point of a result's sweep, as a figure shows it."""

    result: Result
    index: dict[str, int]  # its position along each swept dimension
    label: str
    colour: ColorType
    marker: str  # "" if colour alone tells the figure's variants apart

    def of(self, estimates: xr.Dataset, name: str = "estimate") -> np.ndarray:
        """This variant's part of a variable or a coordinate."""
        variable = estimates.variables[name]
        at = (self.index.get(str(dim), slice(None)) for dim in variable.dims)
        return variable.to_numpy()[*at, ...]

    def limits(self, estimates: xr.Dataset) -> dict[str, np.ndarray]:
        return {name: self.of(estimates, name) for name in LIMITS}

    def caveats(self, estimates: xr.Dataset) -> dict[str, np.ndarray]:
        return {name: self.of(estimates, name) for name in ("diverged", "interim")}

    @property
    def style(self) -> Style:
        return {"color": self.colour, "marker": self.marker}

    @cached_property
    def columns(self) -> dict[str, ArrayLike]:
        """The columns that name it in a table."""
        axes = self.result.experiment.axes
        return {"label": self.label, **{name: axes[name][i] for name, i in self.index.items()}}

    @cached_property
    def place(self) -> tuple[int, ...]:
        """Its chain, feature matrix and method."""
        experiment = self.result.experiment
        flat = np.ravel_multi_index([0, *self.index.values()], (1, *experiment.shape))
        return tuple(map(int, np.unravel_index(flat, experiment.grid)))

    @property
    def facts(self) -> Facts:
        return self.result.experiment.facts[self.place[0]][self.place[1]]

    @property
    def theta0(self) -> np.ndarray:
        return self.result.experiment.theta0[self.place[0]][self.place[1]]

    @property
    def method(self) -> Method:
        return self.result.experiment.variants[self.place[2]].on(self.facts)

    @property
    def theta0_scale(self) -> np.ndarray | None:
        scale = self.result.experiment.theta0_scale
        return None if scale is None else scale[self.place[0]][self.place[1]]

    @property
    def solution(self) -> Solution:
        chain, matrix, variant = self.place
        return self.result.experiment.solutions[chain][matrix][variant]

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments of `moments` or `rare_curve` that describe this variant."""
        return subsets.arguments_of(self.result.experiment, *self.place) | {"method": self.method}

    @cached_property
    def certificate(self) -> Certificate | None:
        """What the paper proves for it; None if that is neither a bound nor a radius."""
        method, facts = self.method, self.facts
        least = theorem.Constants.of("Theorem 6", theorem.DELTA).c_min
        if method.name not in theorem.STATEMENTS or self.result.experiment.sampling != "markov":
            return None
        if (c := method.arguments["c"]) <= least or self.theta0_scale is not None:
            return None
        tau, without_tau = method.arguments.get("tau"), method.name != "single_stepsize"
        return certify(
            facts.mrp, facts.phi, c, tau=tau, theta0=self.theta0, without_tau=without_tau
        )

    @property
    def r_max(self) -> float:
        """The least radius that the paper proves."""
        if (certificate := self.certificate) is None:
            return math.inf
        return (certificate.theorem_6 or certificate).r_max

    def ceiling(self, statistic: str, reaches: float = RUNAWAY) -> float:
        """The statistic's size at `reaches` times R_base. Runs above it are running away."""
        has_own_units = "A" in self.method.arguments and statistic in IN_VALUES  # as linear_sa's A
        if has_own_units or statistic in self.result.experiment.own.names:
            return curves.LARGEST
        radius = reaches * (self._reach or 1)
        if statistic == "sup_norm":
            return radius
        return (radius * (self.facts.phi_inf if statistic in IN_VALUES else 1)) ** 2

    @cached_property
    def _reach(self) -> float:
        """R_base, widened to any method, to noise and to a random θ_0."""
        mrp, theta_star = self.facts.mrp, self.solution.theta_star
        theta_star = 0 * self.theta0 if theta_star is None else theta_star
        spread = 0 * self.theta0 if self.theta0_scale is None else self.theta0_scale
        reward = np.abs(mrp.outcomes.reward).max() + (mrp.noise.scale if mrp.noise else 0)
        norms = np.linalg.norm([self.theta0 - theta_star, theta_star, spread], axis=1)
        return float(max(*norms, reward / self.facts.phi_inf))


def variants(result: Result, only: Only = None, labels: Labels = None) -> list[Variant]:
    """The variants that `only` picks, each with its name and its look."""
    picks = picked(result, only)
    shape = tuple(map(len, picks.values()))
    require_labels(labels, math.prod(shape))
    names = axis_names(result.experiment)
    varying = [name for name, each in picks.items() if len(each) > 1]
    longest = max(varying[::-1], key=lambda name: len(picks[name]), default=None)
    along = {name: result.experiment.axes[name][picks[name]] for name in varying}
    looks = styles(along, coloured=longest)
    with_markers = len({marker for _, marker in looks}) > 1
    found = []
    for number, position in enumerate(np.ndindex(shape)):
        colour, marker = looks[number]
        index = {name: picks[name][i] for name, i in zip(picks, position, strict=True)}
        label = ", ".join(names[name][index[name]] for name in varying or picks)
        label = label or repr(result.experiment.variants[0])
        label = label if labels is None else str(labels[number])
        found.append(Variant(result, index, label, colour, marker if with_markers else ""))
    return found


def require_labels(labels: Labels, count: int) -> None:
    if labels is not None and (isinstance(labels, str) or len(labels) != count):
        raise InputError(f"labels: found {labels!r:.60}. Pass a list of {count}, one for each.")


def common_ceiling(
    shown: list[Variant],
    statistic: str,
    values: Iterable[np.ndarray],
    judged: Callable[[np.ndarray], float] = np.max,
) -> float:
    """Where an axis ends, so that variants which run away do not flatten the others.

    `values` are what is drawn of each variant. `judged` of them says whether it has run away.
    """
    ceiling = max(variant.ceiling(statistic) for variant in shown)
    sizes = [np.abs(np.atleast_1d(each)) for each in values]
    peaks = np.array([*map(judged, sizes)])
    bounds = np.array([variant.ceiling(statistic, ASTRAY) for variant in shown])
    if ceiling == curves.LARGEST:  # A user's statistic has no scale but that of its values.
        bounds[:] = curves.below_outliers(peaks)
    if (stays := peaks <= bounds).all() or not stays.any():
        return ceiling
    # The first point of a variant that runs away stays in view.
    wanted = [x if stay else x[..., :1] for x, stay in zip(sizes, stays, strict=True)]
    most = np.where(stays, ceiling, bounds)
    top = max(x[x <= limit].max(initial=0) for x, limit in zip(wanted, most, strict=True))
    return min(ceiling, HEADROOM * top or ceiling)


def statistic_of(result: Result, statistic: str | None) -> tuple[str, bool]:
    """The statistic to draw, and whether it is the user's own."""
    statistic = known_statistic(result.experiment, statistic)
    return statistic, statistic in result.experiment.own.names


def infinite_name(result: Result, statistic: str) -> str:
    """What a legend calls the statistic's infinite values."""
    return "infinite or NaN" if statistic in result.undefined else "infinite (diverged)"


def picked(result: Result, only: Only) -> dict[str, list[int]]:
    """The positions that are kept along each swept dimension."""
    if not isinstance(result, Result):
        raise InputError(f"result: found {type(result).__name__}. Pass what `simulate` returned.")
    picks = picks_of(choices(result.experiment), only or {}, "only")
    axes = result.experiment.axes.items()
    return {name: np.ravel(picks.get(name, range(len(x)))).tolist() for name, x in axes}


def styles(axes: dict[str, np.ndarray], coloured: str | None) -> list[tuple[ColorType, str]]:
    """A colour and a marker for each point of a grid. The marker tells what the colour cannot."""
    palette = _colours(axes[coloured] if coloured else np.zeros(1))
    groups: dict[tuple[int, ...], int] = {}
    found = []
    for point in np.ndindex(*map(len, axes.values())):
        at = dict(zip(axes, point, strict=True))
        colour, repeat = palette[at.pop(coloured) if coloured else 0]
        group = groups.setdefault((repeat, *at.values()), len(groups))
        found.append((colour, canvas.MARKERS[group % len(canvas.MARKERS)]))
    return found


def _colours(values: np.ndarray) -> list[tuple[ColorType, int]]:
    """A colour for each value, and how often the palette has started again by then."""
    count, palette = len(values), canvas.COLOURS
    if values.dtype.kind in "if" and count > 3:
        shades = colormaps["viridis"](0.88 * values.argsort().argsort() / (count - 1))
        return [(tuple(shade), 0) for shade in shades]
    return [(palette[i % len(palette)], i // len(palette)) for i in range(count)]


def add_to_legend(ax: Axes, shown: list[Variant]) -> str | None:
    """Give the variants their entries, and return the legend's title."""
    named, title = shown, None
    if len(shown) > MOST_KEYS:
        named = [shown[i] for i in np.linspace(0, len(shown) - 1, SAMPLE_KEYS).astype(int)]
        title = f"{SAMPLE_KEYS} of {len(shown):,} variants"
    for variant in named:
        ax.plot([], [], **variant.style, ms=4, label=canvas.plain(variant.label))
    return title
