"""Methods side by side on the same paths: as published, and tuned."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple, Unpack

import jax
import numpy as np
import xarray as xr

from tdjax import methods as known
from tdjax.engine.arguments import Features, Methods, Models, SimulateOptions
from tdjax.engine.checking.axes import apart, methods_of, models_of
from tdjax.engine.experiment import Experiment
from tdjax.methods.guarantees.conditions import unmet
from tdjax.methods.method import Method
from tdjax.problem.errors import InputError
from tdjax.problem.parameters import probability
from tdjax.results import names
from tdjax.results.result import Result
from tdjax.simulation.forecast import SlowLearningWarning
from tdjax.simulation.simulate import simulate
from tdjax.studies.tuning.tuned import LimitWarning, Tuned, record_with, search_experiment, tune

OFF_POLICY = known.td, known.etd, known.gtd2, known.tdc, known.tdrc
OFF_POLICY_STEP = 0.025  # over φ∞². On Baird's features this is the customary 0.005.
BASELINE = "constant stepsize"
CHOSEN = "its number is tuned"


class _Row(NamedTuple):
    label: str
    method: Method
    is_tuned: bool
    objection: str = ""  # why it cannot run


@dataclass(frozen=True, eq=False)
class Comparison:
    """What `compare` returns. A row is one variant of a method, as it was given or tuned."""

    result: Result  # of every row, along `method`
    tuned: dict[str, Tuned]  # the rows that were tuned
    cannot_run: dict[str, str]  # the rows that are missing, and why

    @property
    def guarantees(self) -> xr.Dataset:
        """By variant: the `guarantee` that covers its runs, or why they lie `outside` it."""
        experiment = self.result.experiment
        cells = [self._guarantee(*place) for place in np.ndindex(experiment.grid)]
        columns = np.reshape(np.transpose(cells), (2, *experiment.shape))
        found = zip(("guarantee", "outside"), columns, strict=True)
        return xr.Dataset({name: ([*experiment.axes], x) for name, x in found}, experiment.axes)

    def _guarantee(self, model: int, matrix: int, index: int) -> tuple[str, str]:
        experiment = self.result.experiment
        variant, facts = experiment.variants[index], experiment.facts[model][matrix]
        if experiment.axes["method"][index] in self.tuned:
            return "", CHOSEN
        if not variant.guarantee:
            return "", ""
        theta0 = None if experiment.theta0_scale else experiment.theta0[model][matrix]
        stationary = np.allclose(experiment.start_laws[model], facts.stationary, 1e-9, 0)
        reasons = unmet(variant, facts, experiment.steps, experiment.sampling, theta0, stationary)
        return "" if reasons else variant.guarantee, "; ".join(reasons)

    def __repr__(self) -> str:
        missing = (f"{label} cannot run: {why}" for label, why in self.cannot_run.items())
        return "\n  ".join([repr(self.result), *missing])


def compare(
    mrp: Models,
    phi: Features,
    methods: Methods | None = None,
    statistic: str | None = None,
    q: float | None = 0.99,
    *,
    steps: int,
    tuned: bool = False,
    baseline: bool = True,
    **options: Unpack[SimulateOptions],
) -> Comparison:
    """One `.result` for several methods, with their `.guarantees` and those that `.cannot_run`.

    Args:
        mrp, phi: as for `simulate`.
        methods: a list or a dict. By default the published ones, or off-policy the TD family.
        statistic, q: what is tuned for, as in `tune`; by default the first error's 0.99 quantile.
        steps: the horizon.
        tuned: whether each method also runs with its best stepsize, c, or factor on its stepsize.
        baseline: whether to add TD(0) with its best constant stepsize and a tail average.
        **options: as for `simulate`, such as `runs`, `seed` or `out`.

    >>> from tdjax import chains, methods
    >>> rivals = [methods.lee_2025(), methods.samsonov()]
    >>> list(compare(chains.boyan(), None, rivals, steps=9, runs=8, baseline=False).cannot_run)
    ['samsonov']
    """
    q = None if q is None else probability("q", q)
    options.setdefault("checkpoints", 1)
    options["record"] = record_with(statistic, options.get("record"))
    if methods is None:
        methods = usual_methods(mrp, phi)
    listed = [methods] if isinstance(methods, Method) else methods
    experiment_of = partial(search_experiment, mrp, phi, steps=steps, options=options)
    planned = [*_rows(listed, tuned, experiment_of)]
    if not (able := [row.method for row in planned if not (row.is_tuned or row.objection)]):
        raise InputError(planned[0].objection)
    given = experiment_of(able)  # A method that does not run has no say in what is measured.
    statistic = names.known_statistic(given, statistic)
    searching = options | {"out": None}
    if baseline and given.methods[0].takes_features:
        planned.append(_Row(f"{BASELINE}, tuned", known.td(1, "tail"), True))

    rows, chosen, cannot_run = dict[str, Method](), dict[str, Tuned](), dict[str, str]()
    labels = apart([row.label for row in planned]).tolist()
    for label, (_, method, is_tuned, objection) in zip(labels, planned, strict=True):
        if is_tuned:
            try:
                with warnings.catch_warnings(action="ignore", category=LimitWarning):
                    chosen[label] = tune(mrp, phi, method, statistic, q, steps=steps, **searching)
                rows[label] = chosen[label].method
            except InputError as error:
                cannot_run[label] = str(error)
        elif objection:
            cannot_run[label] = objection
        else:
            rows[label] = method
    with warnings.catch_warnings(action="ignore", category=SlowLearningWarning):
        return Comparison(simulate(mrp, phi, rows, steps=steps, **options), chosen, cannot_run)


def usual_methods(mrp: Models, phi: Features) -> list[Method]:
    """The published methods. Their papers are on-policy, so off-policy the TD family stands in."""
    ours, *others = known.published()
    if any(each.off_policy for each in models_of(mrp).members):
        experiment = Experiment.of(mrp, phi, ours, steps=1)
        unit = max(facts.phi_inf for facts in chain(*experiment.facts)) ** 2
        others = [build(float(f"{OFF_POLICY_STEP / unit:.1g}")) for build in OFF_POLICY]
    return [ours, *others]


def _rows(
    given: Methods, tuned: bool, experiment_of: Callable[[Method], Experiment]
) -> Iterator[_Row]:
    """Each method's variants, and then its tuned rows. A sweep of stepsizes has one tuned row."""
    methods, axes = methods_of(given)
    labels = iter(axes["method"])
    keys = given if isinstance(given, Mapping) else apart([each.name for each in methods])
    for key, method in zip(keys, methods, strict=True):
        objections = [_objection(experiment_of, variant) for variant in method.variants]
        for variant, objection in zip(method.variants, objections, strict=True):
            yield _Row(str(next(labels)), variant, False, objection)
        if tuned and method.stepsize_name and not any(objections):
            unit = method.with_stepsize(1.0)
            others = methods_of({str(key): unit})[1]["method"]
            for label, variant in zip(others, unit.variants, strict=True):
                yield _Row(f"{label}, tuned", variant, True)


def _objection(experiment_of: Callable[[Method], Experiment], method: Method) -> str:
    """Why the method cannot run on one of the problems; empty if it can run on all."""
    try:
        experiment = experiment_of(method)
        for (rules,) in experiment.rules:
            with jax.enable_x64(experiment.dtype == np.float64):
                for rule in rules:
                    rule.staged(experiment.dim, experiment.steps, experiment.dtype)
    except InputError as reason:
        return str(reason)
    return ""
