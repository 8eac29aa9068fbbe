"""One run's walk on the chain."""

from collections.abc import Set
from dataclasses import dataclass, field
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import DTypeLike

from tdjax.engine import AnyArray
from tdjax.engine.sampling import alias, noise
from tdjax.engine.sampling.bits import Stream, Words
from tdjax.engine.sampling.law import Choice, Law
from tdjax.problem.markov.chain import Chain
from tdjax.problem.model.outcomes import without_actions
from tdjax.problem.mrp import MRP

ENDS = np.uint32(2**31)  # added to a target where the episode ends


class Move(NamedTuple):
    """One transition. What the model lacks, or the method does not read, is None."""

    state: Array
    reward: Array
    discount: Array | None  # None unless episodes end
    target: Array
    next_state: Array  # which the next transition leaves from: the target, or a fresh draw
    ratio: Array | None = None
    action: Array | None = None
    uniform: Array | None = None


class Actions(NamedTuple):
    """The action behind an outcome. It is drawn afterwards, so that reading it changes no path."""

    pairs: AnyArray  # for each bucket: actions, or with a `law` the rows of it to draw them from
    law: Law | None  # None if each outcome has one action

    @classmethod
    def of(cls, chain: Chain, outcome: np.ndarray) -> Self:
        """`outcome` is the merged outcome in each slot of the chain's alias table."""
        action, pairs = chain.outcomes.action, outcome.reshape(-1, 2)
        if len(action) == len(chain.merged.source):
            return cls(action[pairs].astype(np.uint32), None)
        merged, index = without_actions(chain.outcomes)
        share = chain.outcomes.probability / merged.probability[index]
        table, slots = alias.alias_table(index, share)
        return cls(pairs.astype(np.uint32), Law.of(table, action[slots]))

    def draw(self, choice: Choice, words: Words) -> Array:
        found = choice.of(self.pairs)
        return found if self.law is None else self.law.draw(words, Stream.ACTION, found)[0]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sampler:
    """A model as tables, from which `move` draws one transition."""

    targets: Law
    rewards: AnyArray  # (buckets, 2): of the outcomes in each bucket of `targets`
    ratios: AnyArray | None  # the same, if the model is off-policy
    actions: Actions | None
    noise: AnyArray | None  # the quantile table of the rewards' noise
    gamma: AnyArray
    restart: Law | None  # drawn when an episode ends, or after every step if `iid`
    episodic: bool = field(metadata={"static": True})
    iid: bool = field(metadata={"static": True})
    draws_uniform: bool = field(metadata={"static": True})

    @classmethod
    def of(cls, mrp: MRP, iid: bool, dtype: DTypeLike, reads: Set[str]) -> Self:
        """`reads` are the fields of a transition that the method needs."""
        merged = mrp.chain.merged
        if mrp.chain not in _TABLES:
            table, outcome = alias.alias_table(merged.source, merged.probability)
            targets = Law.of(table, (merged.target + ENDS * ~merged.continues)[outcome])
            _TABLES[mrp.chain] = targets, merged.reward[outcome].reshape(-1, 2), outcome
        targets, rewards, outcome = _TABLES[mrp.chain]
        ratios = actions = quantiles = None
        if "ratio" in reads and mrp.off_policy:
            ratios = merged.ratio[outcome].reshape(-1, 2).astype(dtype)
        if "action" in reads and mrp.available is not None:
            actions = Actions.of(mrp.chain, outcome)
        if mrp.noise:
            quantiles = (mrp.noise.scale * noise.quantile_table(mrp.noise.df)).astype(dtype)
        law = mrp.stationary if iid else mrp.restart
        return cls(
            targets=targets,
            rewards=rewards.astype(dtype, copy=False),
            ratios=ratios,
            actions=actions,
            noise=quantiles,
            gamma=np.asarray(mrp.gamma, dtype),
            restart=None if law is None else Law.of_vector(law),
            episodic=mrp.episodic,
            iid=iid,
            draws_uniform="uniform" in reads,
        )

    @property
    def streams(self) -> list[int]:
        """The random streams that every step reads."""
        streams = self.targets.streams(Stream.MOVE)
        if self.iid and self.restart:
            streams += self.restart.streams(Stream.RESTART)
        if self.actions and self.actions.law:
            streams += self.actions.law.streams(Stream.ACTION)
        if self.noise is not None:
            streams.append(int(Stream.NOISE))
        return streams + [int(Stream.UNIFORM)] * self.draws_uniform

    def move(self, state: Array, words: Words) -> Move:
        target, choice = self.targets.draw(words, Stream.MOVE, state)
        discount, restarts = None, jnp.bool_(self.iid)
        if self.episodic:
            ends, target = target >= ENDS, target % ENDS
            discount, restarts = jnp.where(ends, 0, self.gamma), restarts | ends
        next_state = target
        if (law := self.restart) is not None:
            next_state = lax.cond(
                restarts, lambda: law.draw(words, Stream.RESTART)[0], lambda: target
            )
        ratio = None if self.ratios is None else choice.of(self.ratios)
        action = None if self.actions is None else self.actions.draw(choice, words)
        reward = self.with_noise(choice.of(self.rewards), words)
        return Move(state, reward, discount, target, next_state, ratio, action, self.uniform(words))

    def with_noise(self, reward: Array, words: Words) -> Array:
        if self.noise is None:
            return reward
        return reward + noise.draw(self.noise, words, Stream.NOISE)

    def uniform(self, words: Words) -> Array | None:
        if not self.draws_uniform:
            return None
        return noise.uniform(words(Stream.UNIFORM), self.gamma.dtype)


_TABLES: WeakKeyDictionary[Chain, tuple[Law, np.ndarray, np.ndarray]] = WeakKeyDictionary()
