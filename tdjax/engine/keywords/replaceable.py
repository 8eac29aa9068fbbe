"""What keywords can replace in one job, and why the others cannot. Worked out by `prepare`."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tdjax.engine import AnyArray
from tdjax.engine.experiment import Experiment
from tdjax.engine.job import Job, Place
from tdjax.engine.keywords.equations import MAX_FEATURES, MAX_STATES, Basis, Equations
from tdjax.engine.keywords.recipe import Recipe
from tdjax.methods.algorithm import named_by
from tdjax.methods.inputs.per_problem import PerProblem
from tdjax.methods.method import Method
from tdjax.methods.numerics.precision import default_promotion, in_precision
from tdjax.methods.own.staging import Staged
from tdjax.problem.algebra import linear
from tdjax.problem.analysis import Facts
from tdjax.problem.errors import InputError
from tdjax.problem.solutions import Solution
from tdjax.problem.solutions.gradient import SameRoot
from tdjax.problem.solutions.projected import Implicit, Projected
from tdjax.problem.start import drawn_weights

AGAIN = "call prepare again with the new value"


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Replaceable:
    """What `replaced` needs to put keywords into one job."""

    recipe: Recipe
    positions: dict[str, AnyArray]  # by swept number: where each variant lies in its sweep
    equations: Equations | None  # None if θ* cannot be solved for again
    # The next four have a first axis for the matrices.
    bases: Basis | None  # of the features' span, if a number moves θ*
    dense: Any  # the features, if a number moves θ* and the job's are sparse
    omega: Any  # ω, if the default radius must follow new features
    drawn: AnyArray | None  # which weights a random θ_0 fills; None without features
    method: str = field(metadata={"static": True})
    own: bool = field(metadata={"static": True})  # as in Method
    sweeps: tuple[tuple[str, int], ...] = field(metadata={"static": True})  # with their lengths
    movers: tuple[str, ...] = field(metadata={"static": True})  # the numbers that move θ*
    # Each refused keyword, with the reason: the rest of a sentence that begins with the method.
    refusals: tuple[tuple[str, str], ...] = field(metadata={"static": True})

    @classmethod
    def of(cls, experiment: Experiment, place: Place, job: Job) -> Self:
        chain, matrices, _ = place.slices
        index, variants = experiment.method_at(place.variants)
        method, facts = experiment.methods[index], experiment.facts[chain][matrices]
        used = [inputs for _, inputs in experiment.resolved[chain][index][matrices]]
        recipe = Recipe.of(method, facts[0], used, variants, experiment.dtype)
        sizes = {name: len(sweep) for name, sweep in method.sweep.items()}
        grid = np.indices([*sizes.values()], np.int32)

        first = place.variants.start
        solutions = [_aim_of(row[first]) for row in experiment.solutions[chain][matrices]]
        names = (
            experiment.rules[chain][index][0].numbers if method.fixed_point else recipe.arguments
        )
        movers = _movers(experiment.variants[first], facts[0], names)
        refusals = _refusals(experiment, method, recipe, solutions[0])
        equations = bases = dense = None
        try:
            _require_solvable(method, facts[0], solutions[0], movers, recipe)
            function = _fixed_point(method, facts[0], movers, experiment.dtype)
        except InputError as obstacle:
            refusals |= dict.fromkeys(["features", *movers], str(obstacle))
        else:
            outcomes = job.shared.sampler.rewards.size
            equations = Equations.of(facts[0], solutions[0], experiment.errors, outcomes)
            equations = replace(equations, fixed_point=function)
        if equations and movers:
            bases = jax.tree.map(lambda *x: np.stack(x), *map(Basis.of, facts, solutions))
            if isinstance(job.features, list):
                dense = np.stack([linear.dense(each.phi) for each in facts])

        replaceable = cls(
            recipe=recipe,
            positions={name: x.ravel()[variants] for name, x in zip(sizes, grid, strict=True)},
            equations=equations,
            bases=bases,
            dense=dense,
            omega=np.array([x.omega for x in facts]) if "radius" in recipe.following else None,
            drawn=np.array([drawn_weights(x.phi) for x in facts])
            if method.takes_features
            else None,
            method=method.name,
            own=method.own,
            sweeps=tuple(sizes.items()),
            movers=movers,
            refusals=tuple(refusals.items()),
        )
        return jax.tree.map(lambda x: in_precision(experiment.dtype, x), replaceable)


def _aim_of(solution: Solution) -> Solution:
    """A gradient method has TD's fixed point, so TD's equations find it again."""
    return solution.td if isinstance(solution, SameRoot) else solution


def _movers(variant: Method, facts: Facts, names: Collection[str]) -> tuple[str, ...]:
    """The numbers in `names` that move θ*, found by trial: equal solutions are one object."""
    if variant.fixed_point:
        return tuple(named_by(variant.fixed_point, names))

    def solution(changes: dict[str, Any]) -> Solution:
        return _aim_of(variant.solve(facts, {**variant.on(facts).arguments, **changes}))

    def moves(name: str) -> bool:
        # Implicit TD's stepsize moves its θ* only where lam is 0.
        base = {"lam": 0.0} if "lam" in names else {}
        return solution(base | {name: 0.25}) is not solution(base | {name: 0.5})

    return tuple(name for name in names if moves(name))


def _require_solvable(
    method: Method, facts: Facts, solution: Solution, movers: tuple[str, ...], recipe: Recipe
) -> None:
    if not method.takes_features:
        raise InputError("takes no features: leave them out")
    if facts.mrp.n_states > MAX_STATES or facts.dim > MAX_FEATURES:
        raise InputError(
            f"must solve for its θ* again, which rollout does up to {MAX_STATES:,} states and "
            f"{MAX_FEATURES:,} features: {AGAIN}"
        )
    # A Method that is built by hand may find its fixed point in any way.
    if isinstance(solution, Projected):
        needed = ["lam"] * bool(solution.lam) + ["stepsize"] * isinstance(solution, Implicit)
        is_known = {*needed} <= {*movers} <= {"lam", "stepsize"}
    else:
        is_known = bool(method.fixed_point) or not movers
    if not is_known or not {*movers} <= recipe.numbers.keys():
        raise InputError(f"finds its θ* in a way that JAX cannot trace: {AGAIN}")


def _fixed_point(
    method: Method, facts: Facts, movers: tuple[str, ...], dtype: type[np.floating]
) -> Staged | None:
    """The user's `fixed_point`, traced as a function of the features and the `movers`."""
    if (function := method.fixed_point) is None:
        return None

    def theta_star(phi: Array, numbers: dict[str, Array]) -> Array:
        return jnp.asarray(function(facts.mrp, phi, **numbers), dtype).reshape(facts.dim)

    try:
        with default_promotion():
            examples = np.zeros(facts.phi.shape, dtype), dict.fromkeys(movers, dtype(0))
            return Staged.of(theta_star, *examples)
    except Exception as error:  # It is the user's code, and has run well on NumPy's arrays.
        raise InputError(
            f"has a fixed_point that JAX cannot trace ({type(error).__name__}): write it with "
            f"jax.numpy, or {AGAIN}"
        ) from error


def _refusals(
    experiment: Experiment, method: Method, recipe: Recipe, solution: Solution
) -> dict[str, str]:
    fixed = [name for name in recipe.arguments if name not in recipe.numbers]
    refusals = dict.fromkeys(fixed, f"works out its rule from this number on the host: {AGAIN}")
    takes_lam = not method.own and (method.algorithm_name == "td" or "lam" in method.arguments)
    if takes_lam and not np.any(method.arguments.get("lam", 0)):
        refusals["lam"] = "was prepared without a trace: prepare it with any lam above 0"
    has_array = not (isinstance(solution, Projected) or method.fixed_point)
    if has_array and solution.theta_star is not None:
        refusals["features"] = (
            "has an array for its fixed_point, which cannot follow them: pass it as a function of "
            f"(mrp, phi), or {AGAIN}"
        )
    if recipe.stuck:
        refusals["features"] = (
            f"works out its rule from {' and '.join(recipe.stuck)} on the host: {AGAIN}"
        )
    if any(isinstance(value, PerProblem) for value in method.arguments.values()):
        refusals["features"] = "was tuned for the plan's own features: prepare it with one number"
    if "proof" in experiment.record:
        refusals["features"] = (
            f'was prepared with record="proof", which cannot follow them: leave it out, or {AGAIN}'
        )
    return refusals
