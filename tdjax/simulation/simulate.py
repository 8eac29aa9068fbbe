"""The main entry point."""

import sys
from collections.abc import Mapping
from os import PathLike
from typing import TYPE_CHECKING

import numpy.typing as npt

from tdjax.engine.arguments import (
    Checkpoints,
    Features,
    Methods,
    Models,
    Record,
    Starts,
    Statistic,
    Theta0s,
)
from tdjax.engine.cautions import warn_of_divergence
from tdjax.engine.dispatch import trace_first_kernel
from tdjax.engine.experiment import Experiment
from tdjax.engine.rollout import MAX_RUNS
from tdjax.kernel.cpu import compiling_ahead
from tdjax.problem.parameters import whole
from tdjax.simulation.forecast import warn_if_slow

if TYPE_CHECKING:
    from tdjax.results.result import Result
    from tdjax.simulation.work import Hardware


def simulate(
    mrp: Models,
    phi: Features,
    method: Methods,
    *,
    steps: int,
    runs: int = 4096,
    seed: int = 0,
    checkpoints: Checkpoints = 40,
    theta0: Theta0s = None,
    start: Starts = "stationary",
    sampling: str = "markov",
    dtype: npt.DTypeLike = "float64",
    first_run: int = 0,
    record: Record = (),
    statistics: Mapping[str, Statistic] | None = None,
    peaks: Mapping[str, Statistic] | None = None,
    burn_in: int | None = None,
    batches: int | None = None,
    direction: npt.ArrayLike | None = None,
    threads: int | None = None,
    engine: str = "auto",
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
) -> "Result":
    """The `Result` of running a method many times: each run's errors, at each checkpoint.

    All the methods, feature matrices and swept numbers of one call see the same paths.

    Args:
        mrp: an MRP; or a list of them to sweep, or a dict, whose keys label them.
        phi: (n, d) features, dense or sparse; None for tabular ones; or a stack, a list or a dict
            of them. A dict with the keys of `mrp` gives each model its own, of any size. `theta0`
            and `start` can be such dicts too.
        method: one of `tdjax.methods`, or a list or a dict of them.
        steps: the transitions that each run samples.
        runs: how many independent runs.
        seed: with a run's number, it decides that run's path.
        checkpoints: at most so many log-spaced steps to measure at, or a list of steps.
            `steps` is always the last.
        theta0: the first iterate, zeros by default; or `tdjax.normal(...)` to draw one per run.
        start: the first state: "stationary", an index, a label or a distribution.
        sampling: "markov" follows one trajectory; "iid" draws each transition afresh from π.
        dtype: "float64", or "float32" with compensated sums.
        first_run: the first run's number. Results with different runs can be merged.
        record: more to keep: "theta" for each run's vectors, "errors" for the true and the
            projected Bellman error, "proof" for the terms of the paper's decomposition,
            "intervals" for each run's own intervals for θ*.
        statistics: your own, by name: each is `f(theta, theta_star)` of the output, in plain JAX.
        peaks: the same, for the largest value of f over the iterates θ_0..θ_t.
        burn_in, batches, direction: for those intervals: the iterates to skip, 0 by default; the
            number of batches, 20 by default; and a vector v, for vᵀθ* in place of each coordinate.
        threads: how many cores to use; all by default.
        engine: "kernel" for one compiled loop, "scan" for plain JAX, or "auto" for the faster.
        out: a file to save progress and the result in. The same call carries on from it, and
            one with more runs extends it.
        overwrite: whether to replace a file of another experiment.

    >>> import tdjax
    >>> mrp = tdjax.chains.garnet(states=20)
    >>> phi = tdjax.features.gaussian(mrp.n_states, dim=4)
    >>> result = tdjax.simulate(mrp, phi, tdjax.methods.td(0.1), steps=1000, runs=1000)
    >>> median = result.quantile("potential", 0.5).sel(step=1000)
    >>> print(f"{median.estimate:.2g} in [{median.lower:.2g}, {median.upper:.2g}]")
    0.0033 in [0.0031, 0.0035]
    """
    first_run = whole("first_run", first_run, least=0, most=MAX_RUNS - 1)
    numbers = range(first_run, first_run + whole("runs", runs, most=MAX_RUNS - first_run))
    seed = whole("seed", seed, least=0)
    threads = None if threads is None else whole("threads", threads, most=4096)
    experiment = Experiment.of(
        mrp,
        phi,
        method,
        steps=steps,
        checkpoints=checkpoints,
        theta0=theta0,
        start=start,
        sampling=sampling,
        dtype=dtype,
        record=record,
        statistics=statistics,
        peaks=peaks,
        burn_in=burn_in,
        batches=batches,
        direction=direction,
    )
    warn_of_divergence(experiment)
    warn_if_slow(experiment, len(numbers))
    with compiling_ahead():
        # Results need xarray, and another core can compile the kernel while that is imported.
        if "xarray" not in sys.modules and out is None and engine != "scan":
            trace_first_kernel(experiment, numbers, threads)
        from tdjax.simulation.outcome import result_of

        hardware: Hardware = {"threads": threads, "engine": engine}
        return result_of(experiment, seed, numbers, hardware, out, overwrite)
