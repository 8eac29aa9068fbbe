"""The chains that runs are drawn from, as tables."""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from tdjax.engine import AnyArray
from tdjax.engine.sampling import alias
from tdjax.engine.sampling.bits import Stream
from tdjax.engine.sampling.law import Law
from tdjax.methods.numerics.indexing import row, take
from tdjax.studies.rare.cell.event import EDGES_ROOM, TICKS_ROOM, Event
from tdjax.studies.rare.device import padded
from tdjax.studies.rare.fit.tilts import Tilts
from tdjax.studies.rare.proposal.excursions import Excursions

UNTILTED, EXCURSION = 0, 1  # the first two components; no run begins in the second
UNTILTED_SHARE = 0.05
LEAST_VISITS = 0.1  # that a run would pay to a state's unlikely edges, if it never left the state
OFTEN = 4  # times the usual number of excursions, for a level that takes several
LINGERING = 3, 12  # factors on the odds that a run in a rare state goes to one as rare
WEAKENED = 0.6  # the strength of a tilt that leaves part of the way to excursions
MOST_WEAKENED = 3  # tilts of each kind
ROOM = 2**18  # the least rows of a table, for each component
HUGE = 1e200  # Likelihoods stop here, so that none overflows.


class Components(NamedTuple):
    q: np.ndarray  # (components, blocks, edges), up to a factor for each state
    share: np.ndarray  # of the runs
    roams: np.ndarray  # a factor on the number of their excursions

    @classmethod
    def untilted(cls, event: Event, share: float = UNTILTED_SHARE) -> Self:
        return cls(event.edges.probability[None, None], np.full(1, share), np.ones(1))

    @classmethod
    def tilted(cls, tilts: Tilts) -> Self:
        odds = np.exp((tilts.cost.min() - tilts.cost) / 2)
        return cls(tilts.q, odds / odds.sum(), np.zeros(len(odds)))

    @classmethod
    def roaming(cls, event: Event, depth: np.ndarray, kinds: list[Tilts]) -> list[Self]:
        """Chains for routes through rare states: many visits, long stays, or a visit and drift."""
        source, target, P, *_ = event.edges
        deeper = (depth[source] > 0) & (depth[target] >= depth[source])
        plain = cls.untilted(event, 0.5)
        parts = [plain, plain._replace(roams=OFTEN * plain.roams)]
        parts += [plain._replace(q=plain.q * odds**deeper) for odds in LINGERING]
        for tilts in kinds:
            q, share, roams = (x[:MOST_WEAKENED] for x in cls.tilted(tilts))
            parts.append(cls(q**WEAKENED * P ** (1 - WEAKENED), share / share.sum() / 2, roams + 1))
        return parts

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        q, share, roams = zip(*parts, strict=True)
        shape = max(each.shape[1:] for each in q)
        tables = [np.broadcast_to(each, (len(each), *shape)) for each in q]
        return cls(*map(np.concatenate, (tables, share, roams)))


class Likelihood(NamedTuple):
    """Each component's density of a path over P's.

    It is summed over the ways in which excursions could have made the path, in two parts: those
    that have ended, and one that is under way.
    """

    home: AnyArray
    away: AnyArray


class Mixture(NamedTuple):
    block: AnyArray  # by tick
    law: Law  # of the edges, with a row for each component, block and state
    ratio: AnyArray  # (blocks × edges, components): q/P
    share: AnyArray  # by component
    roams: AnyArray  # by component
    departure: AnyArray  # by tick
    arrival: AnyArray  # by edge
    target: AnyArray  # by edge
    sizes: AnyArray  # how many blocks, states and edges are real

    @classmethod
    def of(
        cls, event: Event, bounds: np.ndarray, components: Components, excursions: Excursions
    ) -> Self:
        source, target, probability, *_ = event.edges
        q = np.insert(components.q, EXCURSION, excursions.q, axis=0)
        share, roams = (np.insert(x, EXCURSION, 0) for x in (components.share, components.roams))
        block = np.repeat(np.arange(len(bounds) - 1, dtype=np.uint32), np.diff(bounds))
        degree = np.bincount(source)

        def normalised(q: np.ndarray) -> np.ndarray:
            return q / np.add.reduceat(q, np.cumsum(degree) - degree, axis=-1)[..., source]

        # An event may hang on one very unlikely transition, which no search would come across.
        q = normalised(np.maximum(normalised(q), LEAST_VISITS / (event.steps * degree[source])))

        rows = np.arange(q.shape[0] * q.shape[1])[:, None] * event.states + source
        table, outcome = alias.alias_table(rows.ravel(), q.ravel(), may_widen=False)
        law = Law.of(table, outcome % len(source))
        share = padded(share / share.sum(), 8 if event.modelled else 2)  # with room for a fit
        room, ratio = ROOM * len(share), np.zeros((q[0].size, len(share)))
        ratio[:, : len(q)] = (q / probability).reshape(len(q), -1).T
        return cls(
            padded(block if q.shape[1] > 1 else 0 * block, TICKS_ROOM),
            Law(padded(law.rows, room), padded(law.buckets, room), fine=True),
            padded(ratio, ROOM),
            share,
            padded(roams, len(share)),
            padded(excursions.departure, TICKS_ROOM),
            padded(excursions.arrival, EDGES_ROOM),
            padded(target, EDGES_ROOM),
            np.array([q.shape[1], event.states, len(source)], np.uint32),
        )

    def draw(
        self, component: Array, tick: Array, state: Array, words: tuple[Array, Array]
    ) -> Array:
        """The edge that a run takes, by two random words."""
        blocks, states, _ = self.sizes
        index = (component * blocks + take(self.block, tick)) * states + state
        return self.law.draw(lambda stream: words[stream - Stream.MOVE], Stream.MOVE, index)[0]

    def extended(self, before: Likelihood, tick: Array, edge: Array) -> Likelihood:
        """The likelihood of a path with one more edge."""
        ratio = row(self.ratio, take(self.block, tick) * self.sizes[2] + edge)
        leaving = before.home * (take(self.departure, tick) * self.roams)
        away = (before.away + leaving) * ratio[EXCURSION]
        arriving = away * take(self.arrival, edge)
        home = (before.home - leaving) * ratio + arriving
        return Likelihood(jnp.minimum(home, HUGE), jnp.minimum(away - arriving, HUGE))
