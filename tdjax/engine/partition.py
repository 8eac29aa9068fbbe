"""Cutting an experiment into jobs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import groupby, product
from typing import Any

import jax
import numpy as np
from scipy import sparse

from tdjax.engine import noise
from tdjax.engine.batches import Batches
from tdjax.engine.experiment import Experiment
from tdjax.engine.intervals import Design
from tdjax.engine.job import Aim, Job, Matrix, Place, Shared
from tdjax.engine.law import Law
from tdjax.engine.proof import Poisson
from tdjax.engine.sampler import Sampler
from tdjax.engine.statistics import Form, MeanShift
from tdjax.engine.stops import Timeline
from tdjax.kernel.tuning import MOST_ACROSS
from tdjax.methods.method import Method
from tdjax.methods.numerics.sparse_rows import tables_of
from tdjax.methods.rule import Rule
from tdjax.problem.algebra import linear
from tdjax.problem.algebra.blas import one_blas_thread
from tdjax.problem.solutions import Solution

SPARSE_COST = 16  # a non-zero costs about as much as this many dense features
MOST_DENSIFIED = 64  # sparse features that a step on all of θ reads faster from a dense table


def jobs_of(experiment: Experiment) -> Iterator[tuple[Place, Job, Timeline]]:
    """One for each chain and method, or several if its matrices or variants cannot share code."""
    aim = cache(partial(_aim, experiment))  # Methods with one fixed point share its forms.
    for chain, by_method in enumerate(experiment.rules):
        first = 0
        for method, rules in zip(experiment.methods, by_method, strict=True):
            variants = range(first, first := first + len(rules[0].scale))
            part = _Part(experiment, chain, variants, method, rules, aim)
            for place in part.places():
                with one_blas_thread():
                    job, timeline = part.job(place)
                yield place, job, timeline


def _aim(experiment: Experiment, solution: Solution, is_sparse: bool) -> Aim:
    forms = {name: Form.of(solution.quadratic(name), is_sparse) for name in experiment.errors}
    is_read = (experiment.own.names or experiment.intervals) and experiment.has_theta_star
    return Aim(forms, solution.theta_star if is_read else None)


@dataclass(frozen=True)
class _Part:
    """One method on one chain."""

    experiment: Experiment
    chain: int
    variants: range
    method: Method
    rules: list[Rule]  # by matrix
    aim: Callable[[Solution, bool], Aim]

    @property
    def can_step_sparsely(self) -> bool:
        needs_all = "proof" in self.experiment.record
        return not needs_all and all(rule.steps_sparsely for rule in self.rules)

    @cached_property
    def dims(self) -> list[int]:
        """Of θ, by matrix."""
        return [*map(len, self.experiment.theta0[self.chain])]

    @cached_property
    def is_sparse(self) -> bool:
        """Whether the features and the errors' forms are kept sparse."""
        if not self.method.takes_features:
            return self.rules[0].update.sparse
        if not self.can_step_sparsely and max(self.dims) <= MOST_DENSIFIED:
            return False
        matrices = (facts.phi for facts in self.experiment.facts[self.chain])
        return all(SPARSE_COST * (phi != 0).sum() < np.prod(phi.shape) for phi in matrices)

    def places(self) -> Iterator[Place]:
        """Sparse arrays differ in size, so sparse matrices and fixed points go one to a job."""

        def matrix_kind(index: int) -> Any:
            rule = self.rules[index]
            shared = self.dims[index], _unswept(rule), jax.tree.structure(rule.swept)
            return index if self.is_sparse else shared

        def variant_kind(index: int) -> Any:
            by_matrix = self.experiment.solutions[self.chain]
            return self.is_sparse and [id(row[index]) for row in by_matrix]

        matrices = _spans(range(len(self.rules)), matrix_kind)
        for spans in product(matrices, _spans(self.variants, variant_kind)):
            yield Place(self.chain, *spans)

    def job(self, place: Place) -> tuple[Job, Timeline]:
        experiment, (_, matrices, variants) = self.experiment, place.slices
        dim = self.dims[matrices.start]
        rule = self.rules[matrices.start].staged(dim, experiment.steps, experiment.dtype)
        times, options = experiment.checkpoints, experiment.intervals
        batches = options and Batches.of(times, options.burn_in, options.batches)
        timeline = Timeline.of(times, experiment.stops, rule.average == "tail", batches)
        solutions = [row[variants] for row in experiment.solutions[self.chain][matrices]]
        one_aim = all(each is row[0] for row in solutions for each in row)
        stacked = partial(_stacked, experiment.dtype)

        def of_matrix(index: int, row: list[Solution]) -> tuple[Matrix, dict, Aim | None]:
            aims = [self.aim(each, self.is_sparse) for each in (row[:1] if one_aim else row)]
            own = np.subtract(place.variants, self.variants.start)
            swept = jax.tree.map(
                lambda x: np.full(len(self.variants), x, float)[own], self.rules[index].swept
            )
            if one_aim:
                return self._matrix(index, aims[0]), swept, None
            return self._matrix(index, None), swept, jax.tree.map(stacked, *aims)

        arrays = jax.tree.map(stacked, *map(of_matrix, place.matrices, solutions))
        return Job(self._shared(place, rule, timeline), *arrays), timeline

    def _shared(self, place: Place, rule: Rule, timeline: Timeline) -> Shared:
        experiment, mrp = self.experiment, self.experiment.mrps[self.chain]
        iid, dtype = experiment.sampling == "iid", experiment.dtype
        reads = rule.update.reads | ({"action", "ratio"} if "path" in experiment.record else set())
        available = np.ones((mrp.n_states, 1), bool) if mrp.available is None else mrp.available
        # Carrying φ pays only where the kernel would have to transpose its rows twice.
        dim = self.dims[place.matrices.start]
        few = dim <= MOST_ACROSS and len(place.matrices) * len(place.variants) <= 4
        options, batches = experiment.intervals, timeline.batches
        is_random = experiment.theta0_scale is not None
        return Shared(
            sampler=Sampler.of(mrp, iid, dtype, reads),
            start=Law.of_vector(experiment.start_laws[self.chain]),
            rule=_unswept(rule),
            own=experiment.staged_own[dim],
            available=available if "next_actions" in reads else None,
            normal=noise.quantile_table().astype(dtype) if is_random else None,
            intervals=options and batches and Design.of(options, batches.slots, dtype),
            record=experiment.record,
            iterates=self.method.iterates,
            has_sup_norm="sup_norm" in experiment.statistics,
            slots=timeline.windows.slots if timeline.windows else 0,
            sparse_step=self.is_sparse and self.can_step_sparsely,
            carries_phi=few and self.method.takes_features and not (self.is_sparse or iid),
        )

    def _matrix(self, index: int, aim: Aim | None) -> Matrix:
        experiment, facts = self.experiment, self.experiment.facts[self.chain][index]
        scale, iid = experiment.theta0_scale, experiment.sampling == "iid"
        poisson = Poisson.of(facts, iid) if "proof" in experiment.record else None
        features: Any = None
        if self.method.takes_features:
            phi = facts.phi
            features = tables_of(sparse.csr_array(phi)) if self.is_sparse else linear.dense(phi)
        return Matrix(
            features=features,
            theta0=experiment.theta0[self.chain][index],
            theta0_scale=None if scale is None else scale[self.chain][index],
            aim=aim,
            mean_shift=MeanShift.of(facts) if self.rules[index].adjust_mean else None,
            poisson=poisson,
        )


def _spans(indices: range, kind: Callable[[int], Any]) -> Iterator[range]:
    """The stretches of neighbours that are of one kind."""
    for _, (first, *others) in groupby(indices, kind):
        yield range(first, first + 1 + len(others))


def _stacked(dtype: Any, *arrays: Any) -> np.ndarray:
    stack = np.stack(arrays)
    return stack.astype(dtype, copy=False) if stack.dtype.kind == "f" else stack


def _unswept(rule: Rule) -> Rule:
    return rule.with_swept(dict.fromkeys(rule.swept))
