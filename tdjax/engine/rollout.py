"""`prepare` and `rollout`: a simulation as a pure JAX function."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import Array
from jax.typing import ArrayLike

from tdjax.engine import AnyArray
from tdjax.engine.advance import checked_engine, usable_engine
from tdjax.engine.arguments import (
    Checkpoints,
    Features,
    Methods,
    Models,
    Record,
    Starts,
    Statistic,
    Theta0,
    Theta0s,
)
from tdjax.engine.cautions import warn_of_divergence
from tdjax.engine.derivatives.records import by_engine, records
from tdjax.engine.experiment import VECTORS, Experiment
from tdjax.engine.job import Job, Place
from tdjax.engine.keywords.checks import checked_keywords, is_traced, keyword_names
from tdjax.engine.keywords.replaceable import Replaceable
from tdjax.engine.keywords.replacing import EVERY, Defined, replaced
from tdjax.engine.partition import jobs_of
from tdjax.engine.sampling import bits
from tdjax.kernel.call import platform
from tdjax.kernel.loop import Stops
from tdjax.methods.numerics.precision import has_float64
from tdjax.problem.errors import InputError

MAX_RUNS = 2**32


@jax.tree_util.register_dataclass
@dataclass(frozen=True, repr=False)
class Plan:
    """A checked experiment, as a pytree of arrays."""

    jobs: list[tuple[Job, Stops]]
    replaceable: list[Replaceable]  # by job, as are the places and the engines
    steps: AnyArray  # at the checkpoints, as floats
    places: tuple[Place, ...] = field(metadata={"static": True})
    engines: tuple[str, ...] = field(metadata={"static": True})
    grid: tuple[int, int, int] = field(metadata={"static": True})
    shape: tuple[int, ...] = field(metadata={"static": True})
    # The steps, rounded up to a power of two so that like horizons share their compiled code.
    horizon: int = field(metadata={"static": True})

    @property
    def dims(self) -> list[int]:
        return sorted({job.theta0.shape[-1] for job, _ in self.jobs})

    @property
    def dim(self) -> int:
        return self.dims[-1]

    @property
    def dtype(self) -> np.dtype:
        return self.jobs[0][0].theta0.dtype

    def __repr__(self) -> str:
        names = ", ".join(dict.fromkeys(each.method for each in self.replaceable))
        if not hasattr(self.steps, "shape"):  # `jax.tree.map` can put anything in the leaves.
            return f"Plan: {names}"
        shape = ", ".join(map(str, (*self.shape, "run", self.steps.shape[-1])))
        is_known = isinstance(self.steps, Array) and not is_traced(self.steps)
        end = f", to step {np.asarray(self.steps).max():,.0f}" if is_known else ""
        sizes = " or ".join(map(str, self.dims))
        engines = " and the ".join(dict.fromkeys(self.engines))
        return (
            f"Plan: {names}, d = {sizes}, {self.dtype}, by the {engines}\n"
            f"  shape: ({shape}){end}\n"
            f"  keywords: {', '.join(keyword_names(self.replaceable))}"
        )


def prepare(
    mrp: Models,
    phi: Features,
    method: Methods,
    *,
    steps: int,
    checkpoints: Checkpoints = 40,
    theta0: Theta0s = None,
    start: Starts = "stationary",
    sampling: str = "markov",
    dtype: npt.DTypeLike | None = None,
    record: Record = (),
    statistics: Mapping[str, Statistic] | None = None,
    peaks: Mapping[str, Statistic] | None = None,
    burn_in: int | None = None,
    batches: int | None = None,
    direction: npt.ArrayLike | None = None,
    engine: str = "auto",
) -> Plan:
    """A plan for `rollout`: the problem, checked and solved on the host, as a pytree of arrays.

    Call it outside `jit`, and pass the plan in as an argument.

    Args:
        mrp, phi, method, steps, checkpoints, theta0, start, sampling: as for `simulate`.
        record, statistics, peaks, burn_in, batches, direction: as for `simulate`.
        dtype: by default float64 if JAX has it enabled, and compensated float32 if not.
        engine: "kernel", "scan" or "auto". A traced function cannot put the kernel on trial, so on
            a GPU "auto" is the scan.

    >>> from tdjax import MRP, methods
    >>> mrp = MRP([[0.5, 0.5], [0.5, 0.5]], [1, 0], gamma=0.8)
    >>> prepare(mrp, [[1], [0.5]], methods.td([0.1, 0.2]), steps=100, engine="scan")
    Plan: td, d = 1, float32, by the scan
      shape: (2, run, 40), to step 100
      keywords: theta0, features, stepsize
    """
    if checked_engine(engine) == "auto" and platform() != "cpu":
        engine = "scan"
    widest = jax.dtypes.canonicalize_dtype(float if has_float64() else np.float32)
    experiment = Experiment.of(
        mrp,
        phi,
        method,
        steps=steps,
        checkpoints=checkpoints,
        theta0=theta0,
        start=start,
        sampling=sampling,
        dtype=widest if dtype is None else dtype,
        record=record,
        statistics=statistics,
        peaks=peaks,
        burn_in=burn_in,
        batches=batches,
        direction=direction,
    )
    warn_of_divergence(experiment)
    if np.dtype(experiment.dtype) > widest:
        raise InputError("dtype: JAX has float64 disabled. Work inside `with jax.enable_x64():`.")
    jobs, replaceable, places, engines, rows = [], [], [], [], len(experiment.checkpoints)
    for place, job, timeline in jobs_of(experiment):
        jobs.append((job, timeline.stops(-1, experiment.steps)))
        replaceable.append(Replaceable.of(experiment, place, job))
        places.append(place)
        some = *jobs[-1], bits.seed_words(0), np.zeros(4096, np.uint32), rows, "kernel"
        engines.append(usable_engine(engine, partial(by_engine.eval_shape, *some)))
    times = experiment.checkpoints.astype(widest)
    layout = (*places,), (*engines,), experiment.grid, experiment.shape
    horizon = 1 << (experiment.steps - 1).bit_length()
    return jax.device_put(Plan(jobs, replaceable, times, *layout, horizon))


def rollout(
    plan: Plan,
    seed: ArrayLike,
    runs: npt.ArrayLike,
    *,
    theta0: Theta0 = None,
    features: npt.ArrayLike | None = None,
    **numbers: npt.ArrayLike,
) -> dict[str, Array]:
    """Each statistic of a plan's runs, by name, with axes (…, run, step). A pure JAX function.

    The leading axes are those of `simulate`'s samples, and `plan.steps` labels the last. Every
    argument may be traced. A keyword gives what `prepare` would with that value: θ*, the errors, φ∞
    and ω follow it, and a statistic that it leaves undefined is NaN. It has derivatives of any
    order: by the kernel for a first one in a few numbers, and by the plain scan otherwise.

    Args:
        plan: from `prepare`. Its repr lists the keywords that it takes.
        seed: an integer or a PRNG key. `jax.random.key(n)` gives the runs of seed n.
        runs: the numbers of the runs, such as `jnp.arange(4096)`.
        theta0: θ₀, as for `simulate`.
        features: a dense array in the shape of the plan's, which for a stack is the whole stack.
        **numbers: such as `stepsize`, `c`, `radius` or `lam`. Each goes to every method of the plan
            that has it: one value, or for a sweep as many as it has. A traced value's range is not
            checked.

    >>> from tdjax import MRP, methods
    >>> plan = prepare(MRP([[1.0]], [1.0], gamma=0), [1.0], methods.td(0.1, "last"), steps=2)
    >>> def error(stepsize):  # (1 − η)⁴
    ...     values = rollout(plan, jax.random.key(0), jnp.arange(1), stepsize=stepsize)
    ...     return values["param_error"][0, -1]
    >>> [float(x) for x in jax.value_and_grad(error)(0.5)]
    [0.0625, -0.5]
    """
    runs = runs if isinstance(runs, Array) else np.asarray(runs)
    if runs.ndim != 1 or not runs.size or runs.dtype.kind not in "iu":
        raise InputError(
            f"runs: found {runs.dtype}{runs.shape}. Pass run numbers, such as jnp.arange(4096)."
        )
    if isinstance(runs, np.ndarray) and not 0 <= runs.min() <= runs.max() < MAX_RUNS:
        raise InputError(f"runs: run numbers go from 0 to {MAX_RUNS - 1:,}.")
    if plan.steps.dtype != jax.dtypes.canonicalize_dtype(plan.steps.dtype):
        raise InputError("plan: it is in float64. Call rollout inside `with jax.enable_x64():`.")
    arrays: dict[str, object] = {"theta0": theta0, "features": features}
    keywords = {name: value for name, value in arrays.items() if value is not None}
    if keywords and len(plan.dims) > 1:
        raise InputError(
            f"{min(keywords)}: θ has {plan.dims} weights in this plan's problems, so no one array "
            "fits them. Prepare each size apart."
        )
    keywords = checked_keywords(
        keywords | numbers, plan.replaceable, plan.grid[1], plan.dim, plan.dtype
    )
    arguments = bits.seed_words(seed), runs.astype(np.uint32), keywords
    if not is_traced((plan, arguments)):  # It is not differentiated, so any horizon's code serves.
        plan = replace(plan, horizon=0)
    return _rollout(plan, *arguments)


@jax.jit
def _rollout(plan: Plan, seed: Array, runs: Array, keywords: dict[str, Any]) -> dict[str, Array]:
    whole: dict[str, Array] = {}
    for (job, stops), replaceable, place, engine in zip(
        plan.jobs, plan.replaceable, plan.places, plan.engines, strict=True
    ):
        job, defined = replaced(job, replaceable, keywords, place.slices[1])
        found = records(len(plan.steps), engine, plan.horizon, job, stops, seed, runs)
        for name, values in found.items():
            values = _nan_unless(defined, name, jnp.moveaxis(values, 0, 2))
            if name in VECTORS:  # NaN past the end of a shorter θ
                widths = [(0, 0)] * 4 + [(0, plan.dim - values.shape[-1])]
                values = jnp.pad(values, widths, constant_values=jnp.nan)
            if name not in whole:
                whole[name] = jnp.zeros(plan.grid + values.shape[2:], values.dtype)
            whole[name] = whole[name].at[place.slices].set(values)
    return {name: x.reshape(plan.shape + x.shape[3:]) for name, x in whole.items()}


def _nan_unless(defined: Defined, name: str, values: Array) -> Array:
    """NaN where the statistic is undefined. It multiplies, so that the derivative is NaN too."""
    for key in sorted(defined.keys() & {EVERY, name}):
        factor = jnp.where(defined[key], 1, jnp.nan).astype(values.dtype)
        values *= jnp.expand_dims(factor, range(2, values.ndim))
    return values
