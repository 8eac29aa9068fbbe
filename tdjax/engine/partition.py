"""Cutting an experiment into jobs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import groupby, product

import jax
import numpy as np
from scipy import sparse

from tdjax.engine.experiment import Experiment
from tdjax.engine.intervals import Design
from tdjax.engine.job import Aim, Job, Place, Shared, Time
from tdjax.engine.proof import Poisson
from tdjax.engine.sampling import noise
from tdjax.engine.sampling.law import Law
from tdjax.engine.sampling.sampler import Sampler
from tdjax.engine.statistics import Concentric, Form, MeanShift
from tdjax.engine.timeline.batches import Batches
from tdjax.engine.timeline.stops import Timeline
from tdjax.kernel.loop import Tree
from tdjax.kernel.tuning import MOST_ACROSS
from tdjax.methods.numerics.sparse_rows import tables_of
from tdjax.methods.rule import Rule
from tdjax.problem.algebra import linear
from tdjax.problem.algebra.blas import one_blas_thread
from tdjax.problem.solutions import Solution

MOST_DENSIFIED = 64  # sparse features that a step on all of θ reads faster from a dense table


def places_of(experiment: Experiment) -> Iterator[Place]:
    """One for each chain and method, or several if its matrices or variants cannot share code."""
    for chain, method in np.ndindex(len(experiment.facts), len(experiment.methods)):
        rules, variants = experiment.rules[chain][method], experiment.variants_by_method[method]
        if _is_sparse(experiment, chain, method):
            # Sparse arrays differ in size, so each matrix and each fixed point gets its own job.
            matrix_kinds: list[object] = [*range(len(rules))]
            by_variant = zip(*experiment.solutions[chain], strict=True)
            variant_kinds = [[*map(id, solutions)] for solutions in by_variant]
            groups = [*_spans(variants, variant_kinds)]
        else:
            matrix_kinds = [_kind(experiment, chain, method, k) for k in range(len(rules))]
            groups = [variants]
        for matrices, group in product(_spans(range(len(rules)), matrix_kinds), groups):
            yield Place(chain, matrices, group)


def jobs_of(
    experiment: Experiment, places: Iterable[Place] | None = None
) -> Iterator[tuple[Place, Job, Timeline]]:
    """The job and its timeline at each of `places`: by default all those of `places_of`."""
    aim = cache(partial(_aim, experiment))  # Methods with one fixed point share its forms.

    def kind(place: Place) -> tuple:
        method, _ = experiment.method_at(place.variants)
        return _kind(experiment, place.chain, method, place.matrices.start), _is_few(place)

    for _, (first, *others) in groupby(places_of(experiment) if places is None else places, kind):
        shared, timeline = _shared(experiment, first)
        for place in first, *others:
            with one_blas_thread():
                job = _job(experiment, place, shared, aim)
            yield place, job, timeline


def _kind(experiment: Experiment, chain: int, method: int, matrix: int) -> tuple:
    """What two matrices must agree in, to share their compiled code and a `Shared`."""
    rule, dim = experiment.rules[chain][method][matrix], len(experiment.theta0[chain][matrix])
    return chain, method, dim, _unswept(rule), jax.tree.structure(rule.swept)


def _is_few(place: Place) -> bool:
    """Whether the kernel will put runs side by side in a register, and not matrices or variants."""
    return len(place.matrices) * len(place.variants) <= 4


def _job(
    experiment: Experiment, place: Place, shared: Shared, aim: Callable[[Solution, bool], Aim]
) -> Job:
    (chain, matrices, variants), (index, own) = place.slices, experiment.method_at(place.variants)
    method, is_sparse = experiment.methods[index], _is_sparse(experiment, chain, index)
    facts, rules = experiment.facts[chain][matrices], experiment.rules[chain][index][matrices]
    theta0, scales = experiment.theta0[chain][matrices], experiment.theta0_scale
    solutions = [row[variants] for row in experiment.solutions[chain][matrices]]
    one_aim = all(each is row[0] for row in solutions for each in row)
    has_proof, iid = "proof" in experiment.record, experiment.sampling == "iid"

    def stacked(trees: Iterable[Tree]) -> Tree:
        return jax.tree.map(partial(_stack, experiment.dtype), *trees)

    def aims(solutions: Iterable[Solution]) -> Aim:
        return stacked(aim(each, is_sparse) for each in solutions)

    def swept(rule: Rule) -> Tree:
        return jax.tree.map(lambda x: np.full(len(rule.scale), x, float)[own], rule.swept)

    return Job(
        shared=shared,
        features=stacked(
            _table(x.phi, is_sparse) if method.takes_features else None for x in facts
        ),
        theta0=stacked(theta0),
        theta0_scale=stacked(scales[chain][matrices]) if scales else None,
        mean_shift=stacked(map(MeanShift.of, facts)) if shared.rule.adjust_mean else None,
        poisson=stacked(Poisson.of(each, iid) for each in facts) if has_proof else None,
        matrix_aim=aims(row[0] for row in solutions) if one_aim else None,
        variant_aim=None if one_aim else stacked(map(aims, solutions)),
        swept=stacked(map(swept, rules)),
        time=Time.at(0, shared.rule),
    )


def _shared(experiment: Experiment, place: Place) -> tuple[Shared, Timeline]:
    chain, matrix = place.chain, place.matrices.start
    index, _ = experiment.method_at(place.variants)
    mrp, method = experiment.mrps[chain], experiment.methods[index]
    dim, dtype = len(experiment.theta0[chain][matrix]), experiment.dtype
    rule = experiment.rules[chain][index][matrix].staged(dim, experiment.steps, dtype)
    times, options = experiment.checkpoints, experiment.intervals
    batches = options and Batches.of(times, options.burn_in, options.batches)
    timeline = Timeline.of(times, experiment.stops, rule.average == "tail", batches)

    is_sparse, iid = _is_sparse(experiment, chain, index), experiment.sampling == "iid"
    reads = rule.update.reads | ({"action", "ratio"} if "path" in experiment.record else set())
    available = np.ones((mrp.n_states, 1), bool) if mrp.available is None else mrp.available
    # Carrying φ pays only where the kernel would have to transpose its rows twice.
    few = dim <= MOST_ACROSS and _is_few(place)
    is_random = experiment.theta0_scale is not None
    shared = Shared(
        sampler=Sampler.of(mrp, iid, dtype, reads),
        start=Law.of_vector(experiment.start_laws[chain]),
        rule=_unswept(rule),
        own=experiment.staged_own[dim],
        available=available if "next_actions" in reads else None,
        normal=noise.quantile_table().astype(dtype) if is_random else None,
        intervals=options and batches and Design.of(options, batches.slots, dtype),
        record=experiment.record,
        iterates=method.iterates,
        has_sup_norm="sup_norm" in experiment.statistics,
        slots=timeline.windows.slots if timeline.windows else 0,
        sparse_step=is_sparse and _steps_sparsely(experiment, chain, index),
        carries_phi=few and method.takes_features and not (is_sparse or iid),
    )
    return shared, timeline


def _is_sparse(experiment: Experiment, chain: int, method: int) -> bool:
    """Whether the jobs of this method and chain keep their features and errors as sparse arrays."""
    if not experiment.methods[method].takes_features:
        return experiment.rules[chain][method][0].update.sparse
    if not experiment.has_sparse_features[chain]:
        return False
    is_wide = max(map(len, experiment.theta0[chain])) > MOST_DENSIFIED
    return is_wide or _steps_sparsely(experiment, chain, method)


def _steps_sparsely(experiment: Experiment, chain: int, method: int) -> bool:
    rules = experiment.rules[chain][method]
    return "proof" not in experiment.record and all(rule.steps_sparsely for rule in rules)


def _table(phi: np.ndarray | sparse.sparray, is_sparse: bool) -> Tree:
    return tables_of(sparse.csr_array(phi)) if is_sparse else linear.dense(phi)


def _aim(experiment: Experiment, solution: Solution, is_sparse: bool) -> Aim:
    forms = {name: Form.of(solution.quadratic(name), is_sparse) for name in experiment.errors}
    is_read = (experiment.own.names or experiment.intervals) and experiment.has_theta_star
    forms, concentric = Concentric.split(forms) if is_sparse else (forms, None)
    return Aim(forms, solution.theta_star if is_read else None, concentric)


def _spans(indices: range, kinds: Sequence[object]) -> Iterator[range]:
    """The stretches of neighbouring indices whose `kinds` are equal."""
    for _, (first, *others) in groupby(indices, kinds.__getitem__):
        yield range(first, first + 1 + len(others))


def _stack(dtype: type, *arrays: np.ndarray) -> np.ndarray:
    stack = np.stack(arrays)
    return stack.astype(dtype, copy=False) if stack.dtype.kind == "f" else stack


def _unswept(rule: Rule) -> Rule:
    return rule.with_swept(dict.fromkeys(rule.swept))
