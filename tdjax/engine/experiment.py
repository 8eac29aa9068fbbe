"""What is to be simulated, checked once: chains, features, methods and the horizon."""

import math
from bisect import bisect
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import accumulate, chain, pairwise, starmap
from typing import Any, Self

import jax
import numpy as np
import numpy.typing as npt

from tdjax.engine import proof
from tdjax.engine.arguments import (
    Checkpoints,
    Features,
    Methods,
    Models,
    Record,
    Starts,
    Statistic,
    Theta0s,
)
from tdjax.engine.checking.axes import Axis, analyzed, methods_of, models_of, start_laws
from tdjax.engine.checking.measures import measured_errors
from tdjax.engine.checking.refusals import (
    require_fit,
    require_float32_range,
    require_intervals,
    require_one_kind,
    require_one_size,
    require_path,
)
from tdjax.engine.intervals import Options
from tdjax.engine.own_statistics import Own
from tdjax.engine.timeline.stops import MAX_STEPS, checkpoint_steps
from tdjax.methods.algorithm import Algorithm
from tdjax.methods.method import Method
from tdjax.methods.numerics.precision import supported
from tdjax.methods.own.step import staged_algorithm
from tdjax.methods.rule import Rule
from tdjax.problem.algebra import linear
from tdjax.problem.algebra.blas import one_blas_thread
from tdjax.problem.analysis import Facts
from tdjax.problem.errors import InputError
from tdjax.problem.mrp import MRP
from tdjax.problem.parameters import whole
from tdjax.problem.solutions import Solution
from tdjax.problem.start import drawn_weights, mean_and_scale

RECORDS = ("theta", "errors", "proof", "intervals")
VECTORS = ("theta", "last_theta")  # what record="theta" keeps
SAMPLINGS = ("markov", "iid")
DTYPES = ("float64", "float32")
SPARSE_COST = 16  # a non-zero costs about as much as this many dense features

Vectors = list[list[np.ndarray]]  # by chain and matrix, each as long as its θ


@dataclass(frozen=True, eq=False)
class Experiment:
    """Everything that decides a run, except its seed and its number."""

    facts: list[list[Facts]]  # by chain and feature matrix
    methods: list[Method]
    axes: dict[str, np.ndarray]  # the swept dimensions and their labels
    steps: int  # the horizon that methods are tuned for
    checkpoints: np.ndarray
    stops: int  # how many checkpoints to compile for; a short horizon may have fewer
    theta0: Vectors  # or its mean, if it is random
    start_laws: list[np.ndarray]  # by chain
    sampling: str
    dtype: type[np.floating]
    record: frozenset[str]
    errors: tuple[str, ...]  # the quadratic statistics that are measured
    left_out: dict[str, str] = field(default_factory=dict)  # why some statistics have no meaning
    theta0_scale: Vectors | None = None  # the standard deviations of a random θ_0
    own: Own = field(default_factory=lambda: Own({}, {}))
    intervals: Options | None = None  # with record="intervals"
    # By axis: the swept number whose values label it, as in {"mrp": "tau"}.
    numbers: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        mrp: Models,
        phi: Features,
        method: Methods,
        *,
        steps: int,
        checkpoints: Checkpoints = 40,
        theta0: Theta0s = None,
        start: Starts = "stationary",
        sampling: str = "markov",
        dtype: npt.DTypeLike | None = None,  # None is float64 on any platform, for exact studies
        record: Record = (),
        statistics: Mapping[str, Statistic] | None = None,
        peaks: Mapping[str, Statistic] | None = None,
        burn_in: int | None = None,
        batches: int | None = None,
        direction: npt.ArrayLike | None = None,
    ) -> Self:
        """From the arguments of `simulate`, which it checks. It solves for each fixed point."""
        models, (methods, swept) = models_of(mrp), methods_of(method)
        times = checkpoint_steps(checkpoints, whole("steps", steps, most=MAX_STEPS))
        if dtype is not None:
            dtype = supported(_chosen("dtype", getattr(dtype, "__name__", str(dtype)), DTYPES))
        names = [record] if isinstance(record, str) else record or ()
        record = frozenset(_chosen("record", name, RECORDS) for name in names)
        stationary = isinstance(start, str) and start == "stationary"
        if _chosen("sampling", sampling, SAMPLINGS) == "iid" and not stationary:
            raise InputError('start: sampling="iid" draws every state from π. Leave out start=...')

        for each in models.spread("phi", phi):
            require_one_kind(methods, each, bool(peaks))
        variants = [variant for method in methods for variant in method.variants]
        with one_blas_thread():
            facts, matrices = analyzed(phi, models)
            solutions = _solutions(facts, variants)
        problems = {"mrp": models, "features": matrices}
        axes = {name: x.labels for name, x in problems.items() if x.labels is not None} | swept
        dims = [[*map(_common_dim, rows)] for rows in solutions]
        require_one_size(dims, record)
        mean, scale = _first_iterates(theta0, models, matrices, dims, facts, methods[0])
        with one_blas_thread():
            errors, left_out = measured_errors(variants, [*chain(*solutions)], "errors" in record)
        experiment = cls(
            facts=facts,
            methods=methods,
            axes=axes,
            steps=int(times[-1]),
            checkpoints=times,
            stops=len(times) if np.ndim(checkpoints) else int(np.asarray(checkpoints)),
            theta0=mean,
            start_laws=start_laws(start, models),
            sampling=sampling,
            dtype=np.dtype(dtype or "float64").type,
            record=record,
            errors=errors,
            left_out=left_out,
            theta0_scale=scale,
            own=Own.of(statistics, peaks, axes),
            intervals=Options.of(record, left_out, times, dims[0][0], burn_in, batches, direction),
            numbers={name: x.number for name, x in problems.items() if x.number},
        )
        vars(experiment).update(variants=variants, solutions=solutions)
        return experiment

    @property
    def mrps(self) -> list[MRP]:
        return [facts[0].mrp for facts in self.facts]

    @cached_property
    def variants(self) -> list[Method]:
        """The methods, with every sweep written out."""
        return [variant for method in self.methods for variant in method.variants]

    @cached_property
    def variants_by_method(self) -> list[range]:
        """For each method, the numbers that its variants have in `variants`."""
        counts = (math.prod(map(len, method.sweep.values())) for method in self.methods)
        return [*starmap(range, pairwise(accumulate(counts, initial=0)))]

    def method_at(self, variants: range) -> tuple[int, slice]:
        """The number of the method that these variants belong to, and their places in its sweep."""
        index = bisect(self.variants_by_method, variants.start, key=lambda span: span.stop)
        first = self.variants_by_method[index].start
        return index, slice(variants.start - first, variants.stop - first)

    @property
    def grid(self) -> tuple[int, int, int]:
        """The counts of chains, matrices and variants. `axes` is a reshaping of these."""
        return len(self.facts), len(self.facts[0]), len(self.variants)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    @property
    def dim(self) -> int:
        """The length of θ; the largest, if the problems differ in it."""
        return max(self.dims)

    @cached_property
    def dims(self) -> list[int]:
        return sorted({*map(len, chain(*self.theta0))})

    @cached_property
    def matrices(self) -> list[list[Any]]:
        """The feature matrices by chain; only the first chain's, if all have the same."""
        first, *others = rows = [[facts.phi for facts in row] for row in self.facts]
        shared = all(all(map(linear.equal, first, row)) for row in others)
        return [first] if shared else rows

    @cached_property
    def has_sparse_features(self) -> list[bool]:
        """By chain: whether all its matrices are cheaper to read by their non-zeros."""
        return [
            all(SPARSE_COST * (x.phi != 0).sum() < np.prod(x.phi.shape) for x in row)
            for row in self.facts
        ]

    @property
    def statistics(self) -> tuple[str, ...]:
        """The names of all that is measured as one number for each run and checkpoint."""
        norm = ("sup_norm",) * ("sup_norm" not in self.left_out)
        return (*self.errors, *norm, *proof.TERMS * ("proof" in self.record), *self.own.names)

    @cached_property
    def solutions(self) -> list[list[list[Solution]]]:
        """By chain, matrix and variant: the fixed point that its errors are measured from."""
        return _solutions(self.facts, self.variants)

    def solutions_of(self, index: int) -> list[Solution]:
        """The solutions of one method, by chain, then matrix, then variant."""
        return [row[k] for row in chain(*self.solutions) for k in self.variants_by_method[index]]

    @cached_property
    def has_theta_star(self) -> bool:
        rows = chain(*self.solutions)
        return all(solution.theta_star is not None for row in rows for solution in row)

    @cached_property
    def staged_own(self) -> dict[int, Own]:
        """The user's own statistics, traced for each length of θ."""
        if not self.own.names:
            return dict.fromkeys(self.dims, self.own)
        with jax.enable_x64(self.dtype == np.float64):
            thetas = (np.zeros(dim, self.dtype) for dim in self.dims)
            return {len(x): self.own.staged(x, self.has_theta_star) for x in thetas}

    @cached_property
    def resolved(self) -> list[list[list[tuple[Rule, dict[str, Any]]]]]:
        """By chain, method and matrix: the rule, and the numbers that its recipe read."""
        # A user's code is traced once, and serves every problem with as many weights and actions.
        staged = cache(self._staged)

        def resolve(method: Method, facts: Facts, dim: int) -> tuple[Rule, dict[str, Any]]:
            rule, inputs = method.rule(facts, self.steps)
            require_path(method, rule, self.sampling)
            require_fit(method, rule, facts, dim, "proof" in self.record)
            if method.own:
                actions = 1 if facts.mrp.available is None else facts.mrp.available.shape[1]
                rule = replace(rule, algorithm=staged(rule.algorithm, dim, actions, *rule.numbers))
            if self.intervals:
                require_intervals(method, rule)
            if self.dtype == np.float32:
                require_float32_range(method, rule, facts, self.steps)
            return rule, inputs

        return [
            [[*map(partial(resolve, method), facts, map(len, thetas))] for method in self.methods]
            for facts, thetas in zip(self.facts, self.theta0, strict=True)
        ]

    @cached_property
    def rules(self) -> list[list[list[Rule]]]:
        return [[[rule for rule, _ in row] for row in rows] for rows in self.resolved]

    def part(self, **changes: Any) -> Self:
        """A copy with some fields changed, usually to fewer variants.

        A user's statistic gets None for θ* if any variant of the whole lacks one, also in a part.
        """
        part = replace(self, **changes)
        if self.own.names:
            vars(part)["has_theta_star"] = self.has_theta_star
        return part

    def __getstate__(self) -> dict[str, Any]:
        """Traced code cannot be pickled, so a copy traces it again."""
        traced = "resolved", "rules", "staged_own"
        return {name: value for name, value in vars(self).items() if name not in traced}

    def _staged(self, algorithm: Algorithm, dim: int, actions: int, *names: str) -> Algorithm:
        with jax.enable_x64(self.dtype == np.float64):
            return staged_algorithm(algorithm, np.zeros(dim, self.dtype), actions, names)


def _solutions(facts: list[list[Facts]], variants: list[Method]) -> list[list[list[Solution]]]:
    return [
        [[x.solve(each, x.on(each).arguments) for x in variants] for each in row] for row in facts
    ]


def _common_dim(solutions: list[Solution]) -> int:
    dim, *others = sorted({solution.dim for solution in solutions})
    if others:
        raise InputError(
            f"method: θ has {dim} weights in one variant and {others[0]} in another. Simulate each "
            "size apart."
        )
    return dim


def _first_iterates(
    theta0: Theta0s,
    models: Axis,
    matrices: Axis,
    dims: list[list[int]],
    facts: list[list[Facts]],
    method: Method,
) -> tuple[Vectors, Vectors | None]:
    """The means and scales of θ_0. A dict gives each model, or each feature matrix, its own."""

    def of_model(given: Theta0s, dims: list[int], row: list[Facts]) -> list[np.ndarray]:
        own, count = matrices.spread("theta0", given), len(dims)
        pairs = matrices.each(mean_and_scale, own, range(count), [count] * count, dims)
        return [
            np.where(drawn_weights(each.phi), pair, 0)
            if pair[1].any() and method.takes_features
            else pair
            for pair, each in zip(pairs, row, strict=True)
        ]

    pairs = models.each(of_model, models.spread("theta0", theta0), dims, facts)
    means, scales = ([[pair[k] for pair in row] for row in pairs] for k in range(2))
    return means, if_random(scales)


def if_random(scales: Vectors) -> Vectors | None:
    return scales if any(map(np.any, chain(*scales))) else None


def _chosen(name: str, value: str, choices: tuple[str, ...]) -> str:
    if value not in choices:
        raise InputError(f"{name}: found {value!r}. Choose from {', '.join(choices)}.")
    return value
