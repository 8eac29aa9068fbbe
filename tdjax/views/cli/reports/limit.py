"""The limit's part of `tdjax inspect`."""

from contextlib import suppress

import tdjax
from tdjax.methods.method import Method
from tdjax.problem.errors import InputError, listing
from tdjax.problem.quadratics import ERRORS
from tdjax.views.cli import output
from tdjax.views.cli.inputs import Problem
from tdjax.views.cli.output import Document

MAX_UNASKED = 200  # features
LEVELS = (0.5, 0.99, 0.999)
MATRICES = {
    "covariance": "tr Λ, of √T × the uniform average",
    "last_covariance": "tr X, of θ_t / √η_t",
    "noise": "tr Γ, the noise over all lags",
    "one_step_noise": "tr Γ₀, the noise of one step",
}
VECTORS = {
    "theta_star": "θ*",
    "bias": "B, the bias over a constant η",
    "stationary_mean": "the mean that θ settles at",
}


def variants(problem: Problem, methods: list[Method]) -> dict[str, Method]:
    """The variants to find limits for, by label. By default TD(0), if that is quick."""
    if methods:
        return {repr(variant): variant for method in methods for variant in method.variants}
    dim = problem.mrps[0].n_states if problem.phi is None else problem.phi.shape[-1]
    falling = tdjax.methods.td(lambda t: 1 / (t + 1))  # Any falling stepsize prints the same.
    return {"TD(0)": falling} if dim <= MAX_UNASKED else {}


def described(
    problem: Problem, label: str, method: Method, sampling: str, steps: int | None
) -> Document:
    """The parts of the method's limit that exist, or the reason why it has none."""
    phi = problem.suited_to(method).phi
    try:
        limit = tdjax.asymptotics(problem.mrps[0], phi, method, sampling=sampling, steps=steps)
    except InputError as error:
        if str(error).startswith(("sampling", "steps")):  # An option is at fault, not the method.
            raise
        reason = str(error).removeprefix(f"method: found no limit for {method!r}: ")
        return {"method": label, "reason": reason}
    parts, quantiles = {}, {}
    for part in MATRICES | VECTORS:
        with suppress(InputError):
            parts[part] = getattr(limit, part)
    for statistic in ERRORS:
        with suppress(InputError):
            quantiles[statistic] = {q: limit.quantile(statistic, q) for q in LEVELS}
    return {"method": label, **parts, "quantiles": quantiles}


def show(limit: Document) -> None:
    rows = [("the limit of", limit["method"])]
    rows += [("not found", limit["reason"])] if "reason" in limit else []
    rows += [(name, listing(limit[k], output.shown)) for k, name in VECTORS.items() if k in limit]
    rows += [(name, limit[k].trace()) for k, name in MATRICES.items() if k in limit]
    for statistic, quantiles in limit.get("quantiles", {}).items():
        text = ", ".join(f"{q:.1%}: {value:.4g}" for q, value in quantiles.items())
        rows.append((f"T × {statistic}, of that average", text))
    print()
    output.print_table(None, rows)
