"""Statements about all checkpoints at once: a band, the worst ratio to a rate, and a slope.

Each takes one statistic's samples, with the dimensions (…, run, step).
"""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import xarray as xr
from scipy import special

from tdjax.engine.experiment import Experiment
from tdjax.methods.guarantees.stepsize_sums import stepsize_sums
from tdjax.methods.guarantees.theorem import base_radius, why_no_rates
from tdjax.problem.errors import InputError
from tdjax.problem.parameters import probability, whole
from tdjax.results import intervals

RATES = ("fast", "robust", "combined")
PILOT = 4  # one run in so many shapes a band, and the others set its height


def band(samples: xr.DataArray, delta: float = 0.05, confidence: float = 0.95) -> xr.Dataset:
    """A curve that a fresh run stays at or below, at every checkpoint, with probability 1 − δ.

    For `estimate` that probability includes the luck of these runs (split conformal prediction).
    `upper` keeps the promise given these runs, with the stated confidence.
    """
    delta, confidence = probability("delta", delta), probability("confidence", confidence)
    samples = samples.transpose(..., "step", "run")
    values, runs = samples.to_numpy(), samples.sizes["run"]
    needed = -(-intervals.runs_needed(1 - delta, confidence) * PILOT // (PILOT - 1))
    if runs == 1:
        raise InputError(f"runs: found 1, and a band compares runs. Simulate with runs={needed}.")
    pilot = -(-runs // PILOT)
    _, lower, upper = intervals.quantile_ranks(runs - pilot, 1 - delta, confidence)
    conformal, _, _ = intervals.quantile_ranks(runs - pilot + 1, 1 - delta, confidence)
    ranks = np.array([conformal, min(lower, conformal), max(upper, conformal)])

    limits = np.empty((3, *values.shape[:-1]))
    for index in np.ndindex(values.shape[:-2]):
        limits[:, *index] = _band(values[index], pilot, delta, ranks)
    like = samples.isel(run=0, drop=True)
    found = _labelled(limits, samples, like, confidence, needed, delta=delta)
    return found.assign_attrs(estimand="band for all steps at once")


def _band(values: np.ndarray, pilot: int, delta: float, ranks: np.ndarray) -> np.ndarray:
    """median + λ · spread at each step, where λ is an order statistic of each run's worst λ."""
    shape = np.ceil(pilot * np.array([0.5, max(1 - delta / 4, 0.9), 1])).astype(int)
    centre, high, top = intervals.order_statistics(values[:, :pilot], shape)[..., None]
    worst = np.full(values.shape[1] - pilot, -np.inf)
    with np.errstate(all="ignore"):
        spread = np.where(high > centre, high, top) - centre
        bounded = np.isfinite(spread)  # Where runs diverge too often, no curve holds them.
        for step in np.flatnonzero(bounded):  # fmax skips the 0/0 of a step at which all agree
            np.fmax(worst, (values[step, pilot:] - centre[step]) / spread[step], out=worst)
        height = intervals.order_statistics(worst, ranks)
        rise = np.where(spread > 0, height * spread, np.where(height < np.inf, 0, np.inf))
        # Early steps have few possible values, and rounding must not put one outside.
        slack = 1e-15 * (np.abs(centre) + np.abs(np.where(np.isfinite(rise), rise, 0)))
        return np.where(bounded, centre + rise + slack, np.inf).T


def stepsize_totals(experiment: Experiment) -> np.ndarray:
    """S_T by chain, matrix, variant and step. It is NaN unless the direction is TD(0)'s own."""
    # A custom algorithm has no S_T, so its code, which a file lacks, is never asked for.
    others = [method for method in experiment.methods if not method.own]
    part = experiment if others == experiment.methods else experiment.part(methods=others)
    totals = np.full((*experiment.grid, len(experiment.checkpoints)), np.nan)
    places = np.flatnonzero([not variant.own for variant in experiment.variants])
    for chain, matrix in np.ndindex(experiment.grid[:2]):
        first = 0
        for rule in (by_matrix[matrix] for by_matrix in part.rules[chain]):
            variants = places[first : (first := first + len(rule.scale))]
            if not (rule.transform or rule.algorithm):
                totals[chain, matrix, variants] = stepsize_sums(rule, experiment.checkpoints)
    return totals


def rate_curves(experiment: Experiment) -> xr.DataArray:
    """The theorem's bounds without their constants: R²/(ω S_T²), R²/S_T, and the lesser one.

    R is R_base, and S_T sums the method's own stepsizes. They are NaN where one has no value.
    """
    totals = stepsize_totals(experiment)
    curves = np.full((len(RATES), *totals.shape), np.nan)
    for chain, matrix in np.ndindex(experiment.grid[:2]):
        facts, total = experiment.facts[chain][matrix], totals[chain, matrix]
        if np.isnan(total).all() or why_no_rates(facts, experiment.theta0_scale is not None):
            continue
        squared_radius = base_radius(facts, experiment.theta0[chain][matrix]) ** 2
        with np.errstate(all="ignore"):
            fast, robust = squared_radius / (facts.omega * total**2), squared_radius / total
        curves[:, chain, matrix] = fast, robust, np.minimum(fast, robust)
    coords = {"rate": list(RATES), **experiment.axes, "step": experiment.checkpoints}
    values = curves.reshape(len(RATES), *experiment.shape, -1)
    return xr.DataArray(values, coords, list(coords), name="rate")


def _require_rates(experiment: Experiment) -> None:
    """Refuse unless some variant has the paper's rates. The others then get NaN."""
    drawn = experiment.theta0_scale is not None
    by_problem = [why_no_rates(facts, drawn) for row in experiment.facts for facts in row]
    reasons = by_problem[0] if all(by_problem) else []
    facts, steps = experiment.facts[0][0], experiment.steps
    if all(x.own or x.rule(facts, steps)[0].algorithm for x in experiment.methods):
        reasons = [f"{experiment.methods[0]!r} is not TD(0)"]
    if reasons:
        raise InputError(
            f"worst_ratio: the paper's rates do not exist here: {'; '.join(reasons)}. Use band or "
            "slope, which need none."
        )


def worst_ratio(
    potential: xr.DataArray, experiment: Experiment, q: float, confidence: float = 0.95
) -> xr.Dataset:
    """The q-quantile of each run's largest potential / rate over the checkpoints, by `rate`."""
    q, confidence = probability("q", q), probability("confidence", confidence)
    _require_rates(experiment)
    curves = rate_curves(experiment)
    values = potential.transpose(*experiment.axes, "step", "run").to_numpy()
    worst = np.zeros((*curves.shape[:-1], potential.sizes["run"]))
    for step in range(curves.sizes["step"]):
        at_step = values[..., step, :]
        with np.errstate(all="ignore"):
            ratio = at_step / curves.to_numpy()[..., step, None]
        worst = np.maximum(worst, np.where((at_step == 0) | (at_step == np.inf), at_step, ratio))
    ranks = np.array(intervals.quantile_ranks(potential.sizes["run"], q, confidence))
    limits = intervals.order_statistics(worst, ranks)
    like = _variants(potential, experiment).expand_dims(rate=list(RATES))
    needed = intervals.runs_needed(q, confidence)
    found = _labelled(limits, potential, like, confidence, needed, quantile=q)
    return found.assign_attrs(estimand="worst ratio to the rate")


def slope(
    samples: xr.DataArray,
    experiment: Experiment,
    q: float = 0.5,
    since: int | None = None,
    confidence: float = 0.95,
) -> xr.Dataset:
    """The least-squares slope of the log q-quantile against the log step, from step `since` on.

    The default window is the last decade. The limits are asymptotic, and allow for the runs that
    the checkpoints share. `fast_slope` and `robust_slope` are those of the rates in that window.
    """
    q, confidence = probability("q", q), probability("confidence", confidence)
    since = max(1, experiment.steps // 10) if since is None else whole("since", since)
    window = samples.sel(step=slice(since, None)).transpose(*experiment.axes, "step", "run")
    if window.sizes["step"] < 2:
        raise InputError(
            f"since: found {window.sizes['step']} checkpoints from step {since:,} on, and a slope "
            "needs two. Pass an earlier since=..., or simulate with more checkpoints."
        )
    values, runs, x = window.to_numpy(), window.sizes["run"], np.log(window["step"].to_numpy())
    weights = (x - x.mean()) / ((x - x.mean()) ** 2).sum()
    ranks = np.array(intervals.quantile_ranks(runs, q, confidence))
    quantiles = intervals.order_statistics(values, ranks)
    if (quantiles[0] < 0).any():
        raise InputError(f"statistic: {samples.name} is negative here, so it has no log-log slope.")

    with np.errstate(all="ignore"):
        middle, low, high = np.log(quantiles)
        # A sample quantile moves by the share of runs below the true one, times this (Bahadur).
        leverage = weights * (high - low) * runs / (ranks[2] - ranks[1])
        influence = np.einsum("...s,...sr->...r", leverage, values <= quantiles[0][..., None])
        # Student's t allows for the few spacings that the leverage rests on.
        t = special.stdtrit(max(1, ranks[2] - ranks[1]), (1 + confidence) / 2)
        reach = t * influence.std(-1) / np.sqrt(runs)
        estimate = np.where(middle[..., -1] == np.inf, np.inf, middle @ weights)
        known = np.isfinite(reach) & np.isfinite(estimate)
        lower, upper = (np.where(known, estimate + s * reach, s * np.inf) for s in (-1, 1))
        robust = np.full(experiment.shape, np.nan)
        with suppress(InputError):  # A loaded result lacks the user's schedule.
            totals = stepsize_totals(experiment)[..., -len(weights) :]
            robust = (-np.log(totals) @ weights).reshape(experiment.shape)

    like, needed = _variants(samples, experiment), intervals.runs_needed(q, confidence)
    slopes = {"fast_slope": (like.dims, 2 * robust), "robust_slope": (like.dims, robust)}
    found = _labelled(
        [estimate, lower, upper], samples, like, confidence, needed, quantile=q, **slopes
    )
    return found.assign_attrs(since=int(window["step"][0]), estimand="log-log slope")


def _variants(samples: xr.DataArray, experiment: Experiment) -> xr.DataArray:
    """An array over the swept dimensions, with the coordinates that belong to them alone."""
    others = [name for name, x in samples.coords.items() if {"run", "step"} & set(x.dims)]
    return samples.drop_vars(others).isel(run=0, step=0).transpose(*experiment.axes)


def _labelled(
    limits: Iterable[np.ndarray],
    samples: xr.DataArray,
    like: xr.DataArray,
    confidence: float,
    needed: int,
    **at: object,
) -> xr.Dataset:
    """The three limits, with the dimensions and coordinates of `like`."""
    runs = samples.sizes["run"]
    intervals.warn_if_too_few(runs, needed)
    seen = samples if "step" in like.dims else samples.isel(step=-1, drop=True)
    return xr.Dataset(
        intervals.variables(like.dims, limits),
        {**like.coords, **at, "diverged": (seen == np.inf).sum("run").variable},
        {"statistic": samples.name, "confidence": confidence, "runs": runs, "runs_needed": needed},
    )
