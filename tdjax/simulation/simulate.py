"""The main entry point."""

import warnings
from collections.abc import Mapping
from os import PathLike
from typing import Any

from tdjax.engine.arguments import Statistic
from tdjax.engine.cautions import warn_of_divergence
from tdjax.engine.experiment import Experiment
from tdjax.engine.rollout import MAX_RUNS
from tdjax.problem.parameters import whole
from tdjax.results import room
from tdjax.results.description import undefined_notes
from tdjax.results.files.progress import begun
from tdjax.results.origin import Origin
from tdjax.results.result import Result
from tdjax.simulation import hosts
from tdjax.simulation.forecast import warn_if_slow
from tdjax.simulation.journal import Journal
from tdjax.simulation.work import Hardware, Work


def simulate(
    mrp: Any,
    phi: Any,
    method: Any,
    *,
    steps: int,
    runs: int = 4096,
    seed: int = 0,
    checkpoints: Any = 40,
    theta0: Any = None,
    start: Any = "stationary",
    sampling: str = "markov",
    dtype: Any = "float64",
    first_run: int = 0,
    record: Any = (),
    statistics: Mapping[str, Statistic] | None = None,
    peaks: Mapping[str, Statistic] | None = None,
    burn_in: int | None = None,
    batches: int | None = None,
    direction: Any = None,
    threads: int | None = None,
    engine: str = "auto",
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
) -> Result:
    """Run a method many times. All the variants of one call see the same paths.

    Args:
        mrp: an MRP; or a list of them to sweep, or a dict, whose keys label them.
        phi: (n, d) features, dense or sparse; None for tabular ones; or a stack, a list or a dict
            of them. A dict with the keys of `mrp` gives each model its own, of any size. `theta0`
            and `start` can be such dicts too.
        method: one of `tdjax.methods`, or a list or a dict of them.
        steps: the transitions that each run samples.
        runs: how many independent runs. They are numbered from `first_run`.
        seed: with a run's number, it decides that run's path.
        checkpoints: at most so many log-spaced steps to measure at, or a list of steps.
            `steps` is always the last.
        theta0: the first iterate, zeros by default; or `tdjax.normal(...)` to draw one a run.
        start: the first state: "stationary", an index, a label or a distribution.
        sampling: "markov" follows one trajectory; "iid" draws each transition afresh from π.
        dtype: "float64", or "float32" with compensated sums.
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
    origin, hardware = Origin.of(experiment, seed), Hardware(threads=threads, engine=engine)
    hosts.require_one_job(origin, numbers)
    if out is not None:
        result = Journal(out, origin, numbers, overwrite).complete(hardware)
    else:
        work = Work(
            origin, begun(experiment, numbers, room.keeps_samples(experiment, len(numbers)))
        )
        result = Result(work.finish(hardware), origin.with_engines(work.engines))
    for note in undefined_notes(result):
        warnings.warn(note, stacklevel=2)
    return result
