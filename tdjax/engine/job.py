"""A job: one method on one chain, as the arrays that the scan reads."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import sparse

from tdjax.engine.dense import Dense
from tdjax.engine.experiment import Experiment
from tdjax.engine.proof import Poisson
from tdjax.engine.sampler import Law, Sampler
from tdjax.engine.sparse import Sparse
from tdjax.engine.statistics import Form, MeanShift
from tdjax.engine.stops import Timeline
from tdjax.methods.rule import Rule
from tdjax.problem import linear
from tdjax.problem.analysis import Facts
from tdjax.problem.blas import one_blas_thread
from tdjax.problem.errors import InputError
from tdjax.problem.quadratics import quadratic

GROUP = 16  # feature matrices that share a tile
SPARSE_COST = 16  # a non-zero costs about as much as this many dense features
MAX_DENSIFIED = 5000


class Group(NamedTuple):
    """Feature matrices that advance side by side. They are the last axis of every array."""

    features: Dense | Sparse
    theta0: Any
    scale: Any  # (variants, matrices), as is the radius
    radius: Any
    errors: dict[str, Form]
    mean_shift: MeanShift | None
    poisson: Poisson | None


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Job:
    sampler: Sampler
    start: Law
    rule: Rule  # without its scale and radius, which each group has for itself
    record: frozenset[str] = field(metadata={"static": True})
    slots: int = field(metadata={"static": True})  # for the sums that tail averages leave out


class Part(NamedTuple):
    """A job with its groups, and where its results belong."""

    job: Job
    groups: Group  # with a first axis for the groups
    timeline: Timeline
    mrp: int
    matrices: range
    variants: range


def parts_of(experiment: Experiment) -> list[Part]:
    dtype, parts = experiment.dtype, []
    for index, (mrp, facts) in enumerate(zip(experiment.mrps, experiment.facts, strict=True)):
        sampler = Sampler.of(mrp, experiment.sampling == "iid", dtype)
        start, first = Law.of(experiment.start_laws[index]), 0
        for rules in experiment.rules[index]:
            rule = rules[0].staged(facts[0].dim, experiment.steps, dtype)
            timeline = Timeline.of(experiment.checkpoints, rule.average == "tail", experiment.stops)
            shared = replace(rule, scale=None, radius=None)
            job = Job(sampler, start, shared, experiment.record, timeline.slots)
            variants = range(first, first := first + len(rule.scale))
            stay_sparse = _stays_sparse(facts, rule, experiment.record)
            spans = [range(k, k + 1) for k in range(len(facts))] if stay_sparse else []
            for span in spans or [range(len(facts))]:
                with one_blas_thread():
                    members = [
                        _member(facts[k], rules[k], experiment.theta0[k], experiment, stay_sparse)
                        for k in span
                    ]
                parts.append(Part(job, _grouped(members, dtype), timeline, index, span, variants))
    return parts


def _stays_sparse(facts: Sequence[Facts], rule: Rule, record: frozenset[str]) -> bool:
    dim = facts[0].dim
    if rule.transform is not None or "proof" in record:  # Each of their steps touches all of θ.
        if dim > MAX_DENSIFIED and sparse.issparse(facts[0].phi):
            raise InputError(
                f"phi: an Optax transformation and the proof's terms need dense features, at most "
                f"{MAX_DENSIFIED:,}; found {dim:,}. Leave them out, or use fewer features."
            )
        return False
    return all(SPARSE_COST * (each.phi != 0).sum(axis=1).max() < dim for each in facts)


def _member(
    facts: Facts, rule: Rule, theta0: np.ndarray, experiment: Experiment, stay_sparse: bool
) -> Group:
    """One matrix's share of a group."""
    proof = "proof" in experiment.record
    return Group(
        Sparse.of(sparse.csr_array(facts.phi)) if stay_sparse else Dense(linear.dense(facts.phi)),
        theta0,
        rule.scale,
        rule.radius,
        {name: Form.of(quadratic(facts, name), stay_sparse) for name in experiment.errors},
        MeanShift.of(facts) if rule.adjust_mean else None,
        Poisson.of(facts, experiment.sampling == "iid") if proof else None,
    )


def _grouped(members: list[Group], dtype: Any) -> Group:
    """Groups of one size; copies of the last matrix fill them up."""
    count = -(-len(members) // GROUP)
    size = -(-len(members) // count)

    def arranged(*leaves: Any) -> np.ndarray:
        stack = np.stack([*leaves, *leaves[-1:] * (count * size - len(leaves))])
        stack = np.moveaxis(stack.reshape(count, size, *stack.shape[1:]), 1, -1)
        return np.ascontiguousarray(stack, dtype if stack.dtype.kind == "f" else None)

    return jax.tree.map(arranged, *members)
