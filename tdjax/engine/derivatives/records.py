"""A job's records over its whole horizon, and the choice of how to differentiate them."""

from contextlib import suppress
from functools import partial

import jax
from jax import Array

from tdjax.engine.advance import advance
from tdjax.engine.derivatives import forward
from tdjax.engine.derivatives.moving import jvp, tangents_in
from tdjax.engine.derivatives.reverse import Records, by_static_scan
from tdjax.engine.job import Job
from tdjax.engine.sampling.bits import key_of
from tdjax.kernel.code import Unsupported
from tdjax.kernel.loop import Control, Stops


@partial(jax.custom_jvp, nondiff_argnums=(0, 1, 2))
def records(
    rows: int, engine: str, horizon: int, job: Job, stops: Stops, seed: Array, runs: Array
) -> Records:
    """The records of `runs`. `horizon` bounds the steps, for the static loops of a derivative."""
    return by_engine(job, stops, seed, runs, rows, engine)


@partial(jax.jit, static_argnames=("rows", "engine"))
def by_engine(job: Job, stops: Stops, seed: Array, runs: Array, rows: int, engine: str) -> Records:
    key, control = key_of(seed), Control.afresh(len(runs))
    return advance(job, stops, key, runs, (None, None), control, rows=rows, engine=engine)[1]


@partial(records.defjvp, symbolic_zeros=True)
def _records_jvp(
    rows: int, engine: str, horizon: int, arguments: tuple, tangents: tuple
) -> tuple[Records, Records]:
    if engine == "kernel" and forward.suits(*tangents):
        with suppress(Unsupported):  # as for a step with a `jax.custom_vjp`
            return forward.records_jvp(rows, horizon, arguments, tangents[0])
    return jvp(partial(by_static_scan, rows, horizon), arguments, tangents_in(tangents))
