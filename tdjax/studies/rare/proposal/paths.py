"""The loop that draws paths from a mixture and keeps their likelihoods. It knows no method."""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from tdjax.engine import AnyArray
from tdjax.engine.clock import Clock
from tdjax.engine.sampling import bits
from tdjax.kernel.loop import Loop, Stage, Stops
from tdjax.methods.numerics.indexing import take
from tdjax.studies.rare.device import TICKS, run_loop
from tdjax.studies.rare.proposal.mixture import EXCURSION, UNTILTED, Likelihood, Mixture

ZERO = np.uint32(0)
LEG = 64  # the most ticks in one device call
MOVE, CHOICE = bits.STREAMS - 1, bits.STREAMS - 2  # streams that no plain run reads


class Inputs(NamedTuple):
    mixture: Mixture
    seed: np.ndarray
    tick: np.uint32
    run: Array  # its number


class Walker(NamedTuple):
    component: Array
    state: Array
    away: AnyArray  # whether it is on an excursion
    edge: AnyArray  # the last that it took


class Paths(NamedTuple):
    walker: Walker
    likelihood: Likelihood

    @classmethod
    def begun(cls, mixture: Mixture, component: np.ndarray, state: int) -> Self:
        component, ones = component.astype(np.uint32), np.ones((len(component), len(mixture.share)))
        states, away = np.full_like(component, state), np.zeros(len(component), bool)
        return cls(
            Walker._make((component, states, away, 0 * component)), Likelihood(ones, 0 * ones)
        )

    @property
    def roamed(self) -> np.ndarray:
        """How many times likelier excursions make each path."""
        home, away = self.likelihood
        return np.asarray(home)[:, UNTILTED] + np.asarray(away)[:, UNTILTED]

    def extended(self, engine: str, inputs: Inputs, ticks: int) -> tuple["Paths", Array]:
        """The paths after up to `LEG` more ticks, and the edges that they took, as (runs, LEG)."""
        rows = np.arange(LEG, dtype=np.int32)
        stops = Stops((rows < ticks).astype(np.uint32), np.where(rows < ticks, rows, -1), None)
        carries, edges = run_loop(LOOP, engine, LEG, inputs, stops, tuple(self), np.True_)
        return Paths(*carries), edges


def _move(inputs: Inputs, walker: Walker, earlier: tuple) -> tuple[Walker, Array]:
    """A run takes an edge, and may begin or end an excursion."""
    (tick,), mixture, key = earlier, inputs.mixture, bits.key_of(inputs.seed)
    choices, words = (
        bits.word_pair(key, stream, inputs.run, Clock(ZERO, 2 * tick)) for stream in (CHOICE, MOVE)
    )
    departs, arrives = ((word.astype(float) + 0.5) / 2.0**32 for word in choices)
    departure = take(mixture.departure, tick) * take(mixture.roams, walker.component)
    away = walker.away | (departs < departure)
    edge = mixture.draw(jnp.where(away, EXCURSION, walker.component), tick, walker.state, words)
    away &= arrives >= take(mixture.arrival, edge)
    return Walker(walker.component, take(mixture.target, edge), away, edge), edge


def _weigh(inputs: Inputs, likelihood: Likelihood, earlier: tuple) -> tuple[Likelihood, None]:
    return inputs.mixture.extended(likelihood, *earlier), None


# Every call resumes from `Paths.begun` or a later call, so the stages begin only with shapes.
LOOP = Loop(
    inputs=((), (), (), ("run",)),
    stages=(
        TICKS,
        Stage(("run",), lambda *_: Walker._make((ZERO, ZERO, False, ZERO)), _move),
        Stage(("run",), lambda inputs, _: Likelihood(*[inputs.mixture.share] * 2), _weigh),
    ),
    pause=lambda _, carries, __: carries[-1],
    record=lambda _, carries, __: carries[1].edge,
)
