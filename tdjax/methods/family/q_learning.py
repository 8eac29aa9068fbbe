"""Tabular Q-learning, which moves one entry of θ at each step."""

from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.tree_util import Partial

from tdjax.methods.algorithm import Algorithm, Stepped, Transition
from tdjax.methods.family.assembly import assembled, options
from tdjax.methods.inputs.arguments import Optimiser, Stepsize, Sweep
from tdjax.methods.method import Method
from tdjax.methods.numerics.indexing import row, take
from tdjax.methods.numerics.lazy import Weights, read
from tdjax.methods.numerics.sparse_rows import SparseRow
from tdjax.problem import solutions
from tdjax.problem.analysis import Facts

FEW_ACTIONS = 16  # Up to so many are quicker to compare one by one.


def q_learning(
    stepsize: Stepsize,
    average: str = "stepsize",
    radius: Sweep | None = None,
    *,
    decay: float | None = None,
    t0: float | None = None,
    thin: int | None = None,
    transform: Optimiser | None = None,
) -> Method:
    """Tabular, asynchronous Q-learning, measured from Q*.

        Q(s, a) ← Q(s, a) + η (r + γ max Q(s′, ·) − Q(s, a))

    θ is Q over the pairs of `mrp.available`, by state and then by action, so `phi` is None. η
    follows the count of all steps, and a target policy is ignored.

    Args:
        stepsize, average, radius, decay, t0, thin, transform: as for `td`.

    >>> q_learning(0.1, "tail")
    q_learning(stepsize=0.1, average='tail')

    Reference: Watkins, Learning from delayed rewards, 1989.
    """
    return assembled(
        "q_learning",
        _algorithm,
        lambda facts, _: solutions.q_learning(facts),
        options(stepsize, average, radius, thin, transform, decay, t0),
        {},
        citation="Watkins 1989",
        evidence="secondary source",
        takes_features=False,
    )


class Layout(NamedTuple):
    """Where θ holds each state's pairs. They are neighbours, so one slice of θ has them all."""

    pairs: np.ndarray  # (states, actions): the index in θ
    starts: np.ndarray  # (states,): where the state's slice begins
    own: (
        np.ndarray
    )  # which entries of the slice are the state's: a row for each, or one row if all are

    def best(self, q: Weights, state: Array) -> Array:
        """max Q(state, ·)."""
        rows, width = self.own.shape
        start = row(self.starts, state)
        values = read(
            q, lambda x: lax.dynamic_slice_in_dim(x, start, width, allow_negative_indices=False)
        )
        if rows > 1:
            values = jnp.where(row(self.own, state), values, -jnp.inf)
        if width > FEW_ACTIONS:
            return values.max()
        return reduce(lambda a, b: jnp.where(a > b, a, b), values)


def _algorithm(facts: Facts) -> Algorithm:
    available = np.asarray(facts.mrp.available)
    counts, pairs = available.sum(axis=1), available.cumsum().reshape(available.shape) - 1
    ends, width = counts.cumsum()[:, None], counts.max()
    slices = (ends - width).clip(0) + np.arange(width)
    # A terminal state's maximum is multiplied by 0, and only needs to be finite.
    own = (ends - counts[:, None] <= slices) & (slices < ends) | (counts[:, None] == 0)
    starts = slices[:, 0].astype(np.uint32)
    layout = Layout(pairs.clip(0).astype(np.uint32), starts, own[:1] if own.all() else own)
    return Algorithm(Partial(_step, layout), reads=frozenset({"action"}), sparse=True)


def _step(layout: Layout, q: Weights, _: None, z: Transition, eta: Array) -> Stepped:
    pair = take(layout.pairs, (z.state, z.action))
    delta = z.reward + z.discount * layout.best(q, z.next_state) - read(q, lambda x: row(x, pair))
    return eta * delta * SparseRow.unit(pair), None
