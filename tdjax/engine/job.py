"""A job: one method on one chain, with some feature matrices, as the arrays that a device reads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import groupby
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import sparse

from tdjax.engine.experiment import MAX_DENSIFIED, Experiment
from tdjax.engine.proof import Poisson
from tdjax.engine.sampler import Law, Sampler
from tdjax.engine.statistics import Form, MeanShift
from tdjax.engine.stops import Timeline
from tdjax.kernel.tuning import MOST_ACROSS
from tdjax.methods.rule import Rule
from tdjax.methods.sparse_update import tables_of
from tdjax.problem import linear
from tdjax.problem.analysis import Facts
from tdjax.problem.blas import one_blas_thread
from tdjax.problem.errors import InputError
from tdjax.problem.quadratics import quadratic

SPARSE_COST = 16  # a non-zero costs about as much as this many dense features


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Shared:
    """What all runs, matrices and variants have in common."""

    sampler: Sampler
    start: Law
    rule: Rule  # without the numbers that are swept
    record: frozenset[str] = field(metadata={"static": True})
    slots: int = field(metadata={"static": True})  # for a tail average's windows; 0 without one
    carries_phi: bool = field(metadata={"static": True})  # rather than look it up twice


class Matrix(NamedTuple):
    """A feature matrix, and what is measured with it."""

    features: Any  # (states, d), or the tables of a sparse one
    theta0: Any
    errors: dict[str, Form]
    mean_shift: MeanShift | None
    poisson: Poisson | None


class Job(NamedTuple):
    shared: Shared
    matrices: Matrix  # each array has a first axis for them
    numbers: dict[str, Any]  # those of the rule that are swept, as (matrices, variants)

    def only(self, matrices: list[int]) -> "Job":
        return Job(self.shared, *jax.tree.map(lambda x: x[matrices], self[1:]))


class Place(NamedTuple):
    """Where a job's values belong in the result."""

    chain: int
    matrices: range
    variants: range

    @property
    def slices(self) -> tuple[int, slice, slice]:
        matrices, variants = (slice(span.start, span.stop) for span in self[1:])
        return self.chain, matrices, variants


def jobs_of(experiment: Experiment) -> Iterator[tuple[Place, Job, Timeline]]:
    """One for each chain and method, or several if the matrices cannot share their code."""
    for chain, facts in enumerate(experiment.facts):
        sampler = Sampler.of(facts[0].mrp, experiment.sampling == "iid", experiment.dtype)
        start, first = Law.of_vector(experiment.start_laws[chain]), 0
        matrix = cache(partial(_matrix, experiment, chain))  # The methods share its forms.
        for rules in experiment.rules[chain]:
            variants = range(first, first := first + len(rules[0].scale))
            is_sparse = _stays_sparse(facts, rules, experiment.record)
            for span in _spans(rules, is_sparse):
                rule = rules[span.start].staged(facts[0].dim, experiment.steps, experiment.dtype)
                is_tail = rule.average == "tail"
                timeline = Timeline.of(experiment.checkpoints, experiment.stops, is_tail)
                slots = timeline.windows.slots if timeline.windows else 0
                # Carrying φ pays only where the kernel would have to transpose its rows twice.
                small = facts[0].dim <= MOST_ACROSS and len(span) * len(variants) <= 4
                carried = small and not (is_sparse or sampler.iid)
                shared = Shared(sampler, start, _unswept(rule), experiment.record, slots, carried)
                with one_blas_thread():
                    own = [(matrix(k, is_sparse, rule.adjust_mean), _swept(rules[k])) for k in span]
                stacks = jax.tree.map(partial(_stacked, experiment.dtype), *own)
                yield Place(chain, span, variants), Job(shared, *stacks), timeline


def _stacked(dtype: Any, *arrays: Any) -> np.ndarray:
    stack = np.stack(arrays)
    return stack.astype(dtype, copy=False) if stack.dtype.kind == "f" else stack


def _swept(rule: Rule) -> dict[str, np.ndarray]:
    return {name: np.full(len(rule.scale), x, float) for name, x in rule.swept.items()}


def _unswept(rule: Rule) -> Rule:
    return rule.with_swept(dict.fromkeys(rule.swept))


def _spans(rules: list[Rule], is_sparse: bool) -> Iterator[range]:
    """Neighbours share a job if they are dense, and their rules differ in swept numbers only."""

    def kind(index: int) -> Any:
        return index if is_sparse else (_unswept(rules[index]), [*rules[index].swept])

    for _, (first, *others) in groupby(range(len(rules)), kind):
        yield range(first, first + 1 + len(others))


def _stays_sparse(facts: Sequence[Facts], rules: list[Rule], record: frozenset[str]) -> bool:
    dim = facts[0].dim
    if "proof" in record or any(rule.transform for rule in rules):  # Their steps touch all of θ.
        if dim > MAX_DENSIFIED and sparse.issparse(facts[0].phi):
            raise InputError(
                f"phi: an Optax transformation and the proof's terms need dense features, at most "
                f"{MAX_DENSIFIED:,}; found {dim:,}. Leave them out, or use fewer features."
            )
        return False
    return all(SPARSE_COST * (each.phi != 0).sum() < dim * each.mrp.n_states for each in facts)


def _matrix(
    experiment: Experiment, chain: int, index: int, is_sparse: bool, shifted: bool
) -> Matrix:
    facts, proof = experiment.facts[chain][index], "proof" in experiment.record
    return Matrix(
        tables_of(sparse.csr_array(facts.phi)) if is_sparse else linear.dense(facts.phi),
        experiment.theta0[index],
        {name: Form.of(quadratic(facts, name), is_sparse) for name in experiment.errors},
        MeanShift.of(facts) if shifted else None,
        Poisson.of(facts, experiment.sampling == "iid") if proof else None,
    )
