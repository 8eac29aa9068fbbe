"""From a problem and a method to their limit."""

from dataclasses import replace

import numpy as np

from tdjax.engine.arguments import FeatureMatrix
from tdjax.engine.checking.refusals import require_path
from tdjax.engine.experiment import Experiment
from tdjax.limits import refusals
from tdjax.limits.expansion import Expansion
from tdjax.limits.limit import Limit, Variant
from tdjax.limits.transitions import Transitions
from tdjax.limits.update import Update
from tdjax.limits.walk import Walk
from tdjax.methods.family.td import td
from tdjax.methods.method import Method
from tdjax.methods.numerics.precision import default_promotion, float64_device
from tdjax.methods.own.step import staged_algorithm
from tdjax.methods.rule import Rule
from tdjax.problem.algebra.blas import one_blas_thread
from tdjax.problem.analysis import Facts
from tdjax.problem.errors import InputError
from tdjax.problem.mrp import MRP
from tdjax.problem.solutions import Solution, given

ANY_HORIZON = 10**6  # stands in where none is given; nothing that depends on it is reported


def asymptotics(
    mrp: MRP,
    phi: FeatureMatrix,
    method: Method,
    sampling: str = "markov",
    *,
    steps: int | None = None,
) -> Limit:
    """The `Limit` of one method on one problem: its noise Γ, covariances Λ and X, and bias B.

    With A the matrix of the mean update, Λ = A⁻¹ΓA⁻ᵀ and AX + XAᵀ = Γ. Nothing is simulated. Where
    no limit exists, an `InputError` says why.

    Args:
        mrp, phi, method, sampling: as for `simulate`, with no list, stack or sweep.
        steps: the horizon, for a method that is tuned to one.

    >>> import tdjax
    >>> coin = tdjax.MRP([[0.5, 0.5], [0.5, 0.5]], [1, -1], gamma=0.5)
    >>> method = tdjax.methods.td(lambda t: (t + 1) ** -0.67, "uniform")
    >>> limit = asymptotics(coin, [[1], [1]], method)
    >>> limit.covariance, round(limit.quantile("param_error", 0.95), 2)
    (array([[4.]]), 15.37)
    """
    horizon = ANY_HORIZON if steps is None else steps
    experiment = Experiment.of(mrp, phi, method, steps=horizon, sampling=sampling)
    if experiment.axes:
        raise InputError(
            f"{next(iter(experiment.axes))}: found a list, stack or sweep. A limit is that of one "
            "method on one problem, so call asymptotics for each."
        )
    return _limit(experiment, 0, 0, 0, has_horizon=steps is not None)


def of_variant(experiment: Experiment, chain: int, matrix: int, variant: int) -> Limit:
    """The limit of one variant of an experiment, or an `InputError` that says why it has none."""
    return _limit(experiment, chain, matrix, variant, has_horizon=True)


def _limit(experiment: Experiment, chain: int, matrix: int, index: int, has_horizon: bool) -> Limit:
    facts, method = experiment.facts[chain][matrix], experiment.variants[index]
    refusals.require_few_weights(len(experiment.theta0[chain][matrix]))
    with one_blas_thread(), float64_device(), default_promotion():
        rule, inputs = method.rule(facts, experiment.steps)
        rule = rule.map_swept(lambda number: np.ravel(number)[0])
        require_path(method, rule, experiment.sampling)
        lacks_horizon = "steps" in inputs and not has_horizon
        if lacks_horizon and rule.thin is not None and method.arguments.get("thin") is None:
            raise InputError(
                f"steps: {method!r} thins by a gap that the horizon sets. Pass steps=..."
            )
        # Implicit TD's root moves with the stepsize. The limit is around the root at η → 0.
        solution = method.solve(facts, {**method.on(facts).arguments, "stepsize": None})
        expansion = _expansion(facts, method, rule, solution, experiment.sampling == "iid")
    if solution.theta_star is None:
        solution = given(facts, expansion.root)
    spread = 0 if experiment.theta0_scale is None else experiment.theta0_scale[chain][matrix]
    # A run that starts in a transient state changes weights that are never learned afterwards.
    strays = experiment.start_laws[chain][facts.stationary == 0].any()
    fixed_start = np.where((spread != 0) | strays, np.nan, experiment.theta0[chain][matrix])
    return Limit(expansion, Variant(method, rule, solution, fixed_start, lacks_horizon))


def _expansion(
    facts: Facts, method: Method, rule: Rule, solution: Solution, iid: bool
) -> Expansion:
    transitions = Transitions.of(facts, method, solution, iid)
    walk, z, dim = Walk(transitions, rule.thin or 1), transitions.example, solution.dim
    if method.own:
        actions = len(z.next_actions)
        staged = staged_algorithm(rule.update, np.zeros(dim), actions, [*rule.numbers])
        rule = replace(rule, algorithm=staged)
        refusals.require_memoryless(method, rule, dim)
    elif not method.iterates:  # LSTD finds the root of the sum of TD(λ)'s increments.
        rule, _ = td(1.0, lam=rule.numbers["lam"]).rule(facts, 1)
        rule = rule.map_swept(lambda number: number[0])
    update = Update.of(rule, dim, z)
    refusals.require_size(update, walk)
    refusals.require_regular(method, solution)
    refusals.require_whole_chain(method, walk)
    if method.own:
        refusals.require_affine(method, update, z)
    variance = refusals.reward_variance(method, update, walk, z)
    if method.own:
        refusals.require_proportional(method, update, walk)
    guess = np.zeros(dim) if solution.theta_star is None else solution.theta_star
    expansion = Expansion(update, walk, guess, variance)
    if method.iterates:
        refusals.require_stable(method, expansion)
    return expansion
