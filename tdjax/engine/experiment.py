"""What is to be simulated, checked once: chains, features, methods and the horizon."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from tdjax.engine import proof
from tdjax.engine.stops import MAX_STEPS, checkpoint_steps
from tdjax.methods.method import Method
from tdjax.methods.precision import supported
from tdjax.methods.rule import Rule
from tdjax.problem import features
from tdjax.problem.analysis import Facts, analyze
from tdjax.problem.blas import one_blas_thread
from tdjax.problem.errors import InputError
from tdjax.problem.mrp import MRP
from tdjax.problem.parameters import whole
from tdjax.problem.quadratics import ERRORS, EXTRA_ERRORS
from tdjax.problem.states import real_array

RECORDS = ("theta", "errors", "proof")
SAMPLINGS = ("markov", "iid")
MAX_DENSIFIED = 5000  # sparse features, under a method that needs them dense
DTYPES = ("float64", "float32")


@dataclass(frozen=True, eq=False)
class Experiment:
    """Everything that decides a run, except its seed and its number."""

    facts: list[list[Facts]]  # by chain and feature matrix
    methods: list[Method]
    axes: dict[str, np.ndarray]  # the swept dimensions and their labels
    steps: int  # the horizon that methods are tuned for
    checkpoints: np.ndarray
    stops: int  # checkpoints to compile for
    theta0: np.ndarray  # (matrices, d)
    start_laws: list[np.ndarray]
    sampling: str
    dtype: Any
    record: frozenset[str]

    @classmethod
    def of(
        cls,
        mrp: Any,
        phi: Any,
        method: Any,
        *,
        steps: Any,
        checkpoints: Any = 40,
        theta0: Any = None,
        start: Any = "stationary",
        sampling: str = "markov",
        dtype: Any = None,  # for exact studies, which need float64 on any platform
        record: Any = (),
    ) -> Self:
        mrps, methods = _listed("mrp", mrp, MRP), _listed("method", method, Method)
        times = checkpoint_steps(checkpoints, whole("steps", steps, most=MAX_STEPS))
        if dtype is not None:
            dtype = supported(_chosen("dtype", getattr(dtype, "__name__", str(dtype)), DTYPES))
        record = [record] if isinstance(record, str) else record or ()
        record = frozenset(_chosen("record", name, RECORDS) for name in record)
        stationary = isinstance(start, str) and start == "stationary"
        if _chosen("sampling", sampling, SAMPLINGS) == "iid" and not stationary:
            raise InputError('start: sampling="iid" draws every state from π. Leave out start=...')
        if len({each.n_states for each in mrps}) > 1:
            raise InputError(
                f"mrp: found chains of {[each.n_states for each in mrps]} states. Those of one "
                "sweep share their features, so simulate each size apart."
            )

        matrices, stacked = _matrices(features.tabular(mrps[0].n_states) if phi is None else phi)
        with one_blas_thread():
            facts = [[analyze(each, matrix) for matrix in map(_compact, matrices)] for each in mrps]
        axes = {"mrp": np.arange(len(mrps))} if not isinstance(mrp, MRP) else {}
        axes |= {"features": np.arange(len(matrices))} if stacked else {}
        axes |= method.sweep if isinstance(method, Method) else {"method": _labels(methods)}
        return cls(
            facts,
            methods,
            axes,
            int(times[-1]),
            times,
            len(times) if np.ndim(checkpoints) else int(checkpoints),
            checked_theta0(theta0, len(matrices), facts[0][0].dim),
            [each.start_law(start) for each in mrps],
            sampling,
            np.dtype(dtype or "float64").type,
            record,
        )

    @property
    def mrps(self) -> list[MRP]:
        return [facts[0].mrp for facts in self.facts]

    @cached_property
    def variants(self) -> list[Method]:
        """The methods, with every sweep written out."""
        return [variant for method in self.methods for variant in method.variants]

    @property
    def grid(self) -> tuple[int, int, int]:
        """The counts of chains, matrices and variants. `axes` is a reshaping of these."""
        return len(self.facts), len(self.facts[0]), len(self.variants)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    @property
    def errors(self) -> tuple[str, ...]:
        return ERRORS + EXTRA_ERRORS * ("errors" in self.record)

    @property
    def statistics(self) -> tuple[str, ...]:
        return (*self.errors, "sup_norm", *proof.TERMS * ("proof" in self.record))

    @cached_property
    def resolved(self) -> list[list[list[tuple[Rule, dict[str, Any]]]]]:
        """By chain, method and matrix: the rule, and the inputs that it needed."""
        return [
            [[self._resolve(method, each) for each in facts] for method in self.methods]
            for facts in self.facts
        ]

    @cached_property
    def rules(self) -> list[list[list[Rule]]]:
        return [[[rule for rule, _ in row] for row in rows] for rows in self.resolved]

    def _resolve(self, method: Method, facts: Facts) -> tuple[Rule, dict[str, Any]]:
        rule, inputs = method.rule(facts, self.steps)
        if "proof" in self.record and not rule.linear:
            raise InputError(
                f'record: "proof" decomposes plain TD(0), and {method!r} shrinks, projects or '
                "transforms its updates. Leave out one or the other."
            )
        return rule, inputs


def _listed(name: str, value: Any, kind: type) -> list[Any]:
    items = list(value) if isinstance(value, list | tuple) else [value]
    if not items or not all(isinstance(item, kind) for item in items):
        example = "MRP(P, rewards, gamma)" if kind is MRP else "methods.single_stepsize()"
        raise InputError(f"{name}: found {value!r:.60}. Pass a tdjax.{example} or a list of them.")
    return items


def _chosen(name: str, value: Any, choices: tuple[str, ...]) -> str:
    if value not in choices:
        raise InputError(f"{name}: found {value!r}. Choose from {', '.join(choices)}.")
    return value


def _matrices(phi: Any) -> tuple[list[Any], bool]:
    """The feature matrices, and whether they came as a stack."""
    if isinstance(phi, list | tuple) and phi and all(np.ndim(item) == 2 for item in phi):
        if len({np.shape(item) for item in phi}) == 1:
            return list(phi), True
        return list(features.stack(phi)), True
    if not sparse.issparse(phi) and len(getattr(phi, "shape", ())) == 3 and len(phi):
        return list(np.asarray(phi)), True
    return [phi], False


def _compact(phi: Any) -> Any:
    """Features that are nearly all zeros, as tabular ones are, are quicker to solve as sparse."""
    is_plain = type(phi) is np.ndarray and phi.ndim == 2 and phi.dtype == float
    if is_plain and phi.shape[1] <= MAX_DENSIFIED and 200 * np.count_nonzero(phi) < phi.size:
        return sparse.csr_array(phi)
    return phi


def _labels(methods: list[Method]) -> np.ndarray:
    """A method's name, or its whole call where the name does not tell it apart."""
    variants = [variant for method in methods for variant in method.variants]
    names, seen = Counter(variant.name for variant in variants), Counter[str]()
    labels = []
    for variant in variants:
        label = variant.name if names[variant.name] == 1 else repr(variant)
        seen[label] += 1
        labels.append(label if seen[label] == 1 else f"{label} #{seen[label]}")
    return np.array(labels)


def checked_theta0(theta0: Any, matrices: int, dim: int) -> np.ndarray:
    theta = np.zeros(dim) if theta0 is None else np.atleast_1d(real_array(theta0, "theta0"))
    if theta.shape not in {(dim,), (matrices, dim)}:
        raise InputError(f"theta0: found shape {theta.shape}. Give one weight a feature: ({dim},).")
    if not np.isfinite(theta).all():
        raise InputError("theta0: found NaN or infinity. Give finite weights.")
    return np.broadcast_to(theta, (matrices, dim))
