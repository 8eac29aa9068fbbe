"""The likeliest ways to reach a level, each as a tilted chain that changes with time."""

from functools import partial
from typing import NamedTuple

import numpy as np

from tdjax.studies.rare.cell.event import EDGES_ROOM, STATES_ROOM, Event
from tdjax.studies.rare.cell.grid import Grid, block_bounds
from tdjax.studies.rare.device import in_parallel, on_device, padded
from tdjax.studies.rare.fit.aiming import USABLE, Target, converged
from tdjax.studies.rare.fit.sweep import CANDIDATES, Flow, Model

USUAL_WORK, MOST_WORK = 2**19, 2**23  # blocks × edges × features
SECONDS_PER_WORK = 1e-6  # roughly, for one fit and its tables
LEAST_BLOCKS, USUAL_BLOCKS, MOST_BLOCKS = 32, 128, 1024
APART, RANGE = 0.7, 12.0  # in nats: two fits that differ, and the range worth keeping
BARRED = 1e8  # the cost of an edge that a fit must not use


class Starts(NamedTuple):
    """Guesses at how the level is reached."""

    direction: np.ndarray  # (starts, rank)
    tick: np.ndarray  # when; it matters only to a running maximum
    free: np.ndarray  # whether the direction may turn towards a likelier one


class Tilts(NamedTuple):
    q: np.ndarray  # (tilts, blocks, edges)
    cost: np.ndarray  # KL(q‖P)
    visits: np.ndarray  # (tilts, blocks, states), expected under q


class Fitter:
    """Fits tilts that leave the `untouched` edges as likely as they are, and do not need them."""

    def __init__(self, event: Event, untouched: np.ndarray | bool = False):
        self.event, self.untouched = event, untouched
        size = len(event.edges.source) * (event.dim + 4)
        blocks = min(max(USUAL_WORK // size, USUAL_BLOCKS), MOST_WORK // size, MOST_BLOCKS)
        is_linear = event.modelled and event.rule.transform is None
        self.possible = is_linear and blocks >= min(LEAST_BLOCKS, event.steps + 1)
        self.bounds = block_bounds(event, 1 << max(blocks, 4).bit_length() - 1)
        self.seconds = SECONDS_PER_WORK * size * len(self.bounds) * (4 if event.running else 1)

    def fit(
        self, level: float, about: float, starts: Starts, most: int, known: Tilts | None
    ) -> Tilts | None:
        """Up to `most` different tilts, from these starts and those known already.

        `about` is the level's rough probability, or 0 if that is not known.
        """
        grid, radius = Grid.of(self.event, self.bounds), self.event.radius(level)
        count = len(starts.tick)
        groups = np.resize(np.arange(count), (-(-count // CANDIDATES), CANDIDATES))
        found = in_parallel(
            partial(self._converge, grid, radius), [Starts(*(x[g] for x in starts)) for g in groups]
        )
        found += [known] if known else []
        tilts = Tilts(*map(np.concatenate, zip(*found, strict=True)))
        if about:
            # A tilt that is far too cheap meets the level only on average, by rare huge values.
            tilts = tilts._replace(cost=tilts.cost.clip(-np.log(about) - USABLE))
            tilts = Tilts(*(x[tilts.cost < RANGE - np.log(about)] for x in tilts))
        return self._distinct(tilts, most) if len(tilts.cost) else None

    def _converge(self, grid: Grid, radius: float, starts: Starts) -> Tilts:
        event, blocks = self.event, len(grid.length)
        centre, factor, _ = event.norm
        early, late = (np.tile(x[:, None], CANDIDATES) for x in (grid.early, grid.late))
        if event.running:
            ends = np.searchsorted(self.bounds[1:], starts.tick).clip(1, blocks - 1)
            late = (np.arange(blocks)[:, None] == ends).astype(float)
        source, _, probability, *_ = event.edges
        model = self._model(grid._replace(early=early, late=late))
        direction = starts.direction.T / np.linalg.norm(starts.direction, axis=1)
        target = Target(centre, factor, np.float64(radius), direction, starts.free)
        blank = Flow.blank(blocks, event.states, len(source), event.dim)
        *flow, usable = converged(model, target, blank)
        q, law = (
            x[: blocks * count].T[usable].reshape(-1, blocks, count)
            for x, count in zip(flow, (len(source), event.states), strict=True)
        )
        visits = law * grid.length[:, None]
        left = 1 - np.bincount(source, probability * self.untouched)[source]
        q = np.where(self.untouched, probability, q * left)
        surprise = np.log(np.maximum(q, 1e-300) / probability)
        return Tilts(q, (visits[..., source] * q * surprise).sum((1, 2)), visits)

    def _model(self, grid: Grid) -> Model:
        event, (source, _, probability, *_) = self.event, self.event.edges
        first_edge = np.searchsorted(source, np.arange(event.states + 1)).astype(np.uint32)
        model = Model(
            event.padded_edges,
            padded(first_edge, STATES_ROOM),
            padded(np.log(probability) - BARRED * self.untouched, EDGES_ROOM),
            padded(event.phi, STATES_ROOM),
            event.theta0,
            np.float64(event.shrinkage),
            Grid(*(padded(x, MOST_BLOCKS) for x in grid)),
            *np.array([len(grid.length), event.states], np.uint32),
        )
        return on_device(model)

    def _distinct(self, tilts: Tilts, most: int) -> Tilts:
        """The cheapest tilts that differ from each other, and by more if over `most` do."""
        mass = (tilts.visits[..., self.event.edges.source] * tilts.q).reshape(len(tilts.q), -1)
        cross = mass @ np.log(np.maximum(tilts.q, 1e-9)).reshape(len(mass), -1).T
        divergence = cross.diagonal()[:, None] - cross
        order = [k for k in np.argsort(tilts.cost) if tilts.cost[k] < tilts.cost.min() + RANGE]
        apart = APART
        while True:
            kept: list[int] = []
            for k in order:
                if (
                    divergence[k, kept] > apart * np.exp((tilts.cost[k] - tilts.cost.min()) / 4)
                ).all():
                    kept.append(k)
            if len(kept) <= most:
                return Tilts(*(x[kept] for x in tilts))
            apart *= 1.3
