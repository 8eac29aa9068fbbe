"""The terms of the paper's decomposition of the squared error."""

from matplotlib.axes import Axes

from tdjax.problem.errors import InputError
from tdjax.problem.parameters import probability
from tdjax.results.result import Result
from tdjax.views.plots import canvas, curves
from tdjax.views.plots.canvas import Style
from tdjax.views.plots.numbers import note
from tdjax.views.plots.variants import Only, variants

TERMS = {
    "quadratic": "-",
    "markov_noise": "-",
    "martingale": (0, (4, 1.5)),
    "remainder": (0, (5, 1.2, 1, 1.2)),
    "drift": (0, (2, 1)),
}


@canvas.figure
def proof(
    result: Result,
    q: float = 0.99,
    *,
    confidence: float = 0.95,
    only: Only = None,
    ax: Axes | None = None,
    legend: bool = True,
    tex: bool = False,
) -> Axes:
    """Axes with a quantile of each term in ‖e_t‖² = ‖e_0‖² + Q + 2D + 2B, where B = M + R.

    The proof needs each term bounded from above, so a high quantile is its harmful side.

    Args:
        result: one variant, or one that `only` picks, simulated with `record="proof"`.
        q: the quantile's probability.
        confidence: of the bands.
        only, ax, legend, tex: as for every figure; see `tdjax.plots`.

    >>> import tdjax
    >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
    >>> method = tdjax.methods.td(0.1)
    >>> result = tdjax.simulate(mrp, phi, method, steps=1000, runs=1000, record="proof")
    >>> ax = tdjax.plots.proof(result, q=0.9)
    """
    variant, *others = variants(result, only)
    q = probability("q", q)
    found = {name: result.quantile(name, q, confidence).sel(step=slice(1, None)) for name in TERMS}
    if others:
        raise InputError(
            f"only: this figure shows one variant, and found {len(others) + 1:,}. Pick one, such "
            f"as {variant.label}, with only=..."
        )

    ax, ceiling = canvas.axes(ax), variant.ceiling("quadratic")
    ax.set(xscale="log", xlabel="steps $t$", ylabel=f"{canvas.level_name(q)} of the term")
    curves.value_axis(ax, [variant.of(each) for each in found.values()], ceiling)
    for (name, each), colour in zip(found.items(), canvas.COLOURS, strict=False):
        limits, steps = variant.limits(each), each["step"].to_numpy()
        counts = variant.caveats(each)
        style: Style = {"color": colour, "ls": TERMS[name]}
        canvas.key(ax, canvas.NAMES[name], **style)
        curves.estimate(ax, steps, limits, counts["interim"], ceiling, **style)
        about = {"statistic": name, "quantile": q, "step": steps, **limits, **counts}
        note(ax, series="quantile", **variant.columns, **about)
    canvas.legend(ax, canvas.plain(variant.label), beside=True)
    return ax
