"""The problems and steps that have no limit, or none that can be shown or held."""

import jax
import numpy as np

from tdjax.limits.expansion import Expansion
from tdjax.limits.update import Update
from tdjax.limits.walk import Walk
from tdjax.methods.algorithm import Transition
from tdjax.methods.method import Method
from tdjax.methods.rule import Rule
from tdjax.problem.algebra import linear
from tdjax.problem.errors import InputError
from tdjax.problem.solutions import LinearSolution, Solution
from tdjax.problem.solutions.optimal import TIE, Optimal
from tdjax.problem.solutions.stability import unstable_eigenvalue

MAX_LEARNED = 2000  # numbers in x
MAX_ENTRIES = 6 * 10**7  # in a matrix for each outcome
MAX_WORK = 5 * 10**10  # outcomes × learned numbers²


def no_limit(method: Method, reason: str, remedy: str) -> InputError:
    return InputError(f"method: found no limit for {method!r}: {reason}. {remedy}")


def require_few_weights(count: int) -> None:
    if count > MAX_LEARNED:
        raise InputError(
            f"phi: the method learns {count:,} numbers, and asymptotics works up to "
            f"{MAX_LEARNED:,}. Use fewer features, or a smaller model."
        )


def require_size(update: Update, walk: Walk) -> None:
    require_few_weights(update.size)
    entries = update.width * max(update.size, update.width)
    most = min(MAX_ENTRIES // entries, MAX_WORK // update.size**2)
    if len(walk.p) > most:
        raise InputError(
            f"mrp: found {len(walk.p):,} outcomes. With {update.dim:,} weights and this method, "
            f"asymptotics works up to {most:,}. Use a smaller model, or fewer features."
        )
    if walk.thin > 1 and walk.hub > linear.DENSE_SIZE:
        raise InputError(
            f"thin: asymptotics follows thinning up to {linear.DENSE_SIZE:,} states; found "
            f'{walk.hub:,}. Pass sampling="iid", which a wide gap comes close to.'
        )


def require_whole_chain(method: Method, walk: Walk) -> None:
    if walk.thin > 1 and np.gcd(walk.thin, walk.mrp.period) > 1:
        raise no_limit(
            method,
            f"the chain has period {walk.mrp.period}, so one transition in {walk.thin} shows only "
            "a part of it, which depends on the start",
            "Use a thin that shares no factor with the period.",
        )


def require_regular(method: Method, solution: Solution) -> None:
    """Refuse tied actions, a singular A and a trace of infinite variance."""
    if isinstance(solution, Optimal):
        _require_best_actions(method, solution)
    if method.own or not isinstance(solution, LinearSolution):
        return
    if solution.singular or solution.theta_star is None:
        reason = solution.objection("param_error") or "A is singular"
        remedy = (
            "Use fewer features."
            if method.takes_features
            else "Pass an A whose mean has an inverse."
        )
        raise no_limit(method, reason, remedy)
    if not solution.finite_variance:
        raise no_limit(
            method, "its trace has infinite variance", "A smaller lam cures that, except in etd."
        )


def require_stable(method: Method, expansion: Expansion) -> None:
    """A⁻¹ is checked too, as it shows an eigenvalue that is too small to be seen in A."""
    is_td = method.takes_features and not method.own
    fast = unstable_eigenvalue(expansion.live_A)
    slow = unstable_eigenvalue(linear.block(expansion.inverse, expansion.live))
    if value := fast or (slow and 1 / slow):
        raise no_limit(
            method,
            f"its mean dynamics do not converge, as their matrix has an eigenvalue whose real part "
            f"is {value.real:.4g}",
            "No stepsize cures that." + " gtd2 and lstd cannot diverge so." * is_td,
        )


def require_memoryless(method: Method, rule: Rule, dim: int) -> None:
    if jax.tree.leaves(jax.eval_shape(rule.first_memory, np.zeros(dim))):
        reason = "a step of your own is read only if it has no memory"
        raise no_limit(method, reason, "Use the built-in method with the same update, if any.")


def require_affine(method: Method, update: Update, z: Transition) -> None:
    """A user's step must be η (b − Aθ), where the transition alone decides A and b."""
    if unknown := update.rule.update.reads & {"t", "uniform"}:
        reason = f"its step reads z.{min(unknown)}, so the transition does not decide its increment"
        raise no_limit(method, reason, "Put time in the stepsize, and chance in the model.")
    if not update.is_affine(z):
        raise no_limit(
            method,
            "its step is not shown to be affine in θ",
            "θ may be added, indexed, and multiplied or divided by what does not depend on θ.",
        )


def require_proportional(method: Method, update: Update, walk: Walk) -> None:
    """An increment that is affine in η is proportional to it if it is 0 at η = 0.

    At η = 0 it is a polynomial in θ and the reward's noise, so one random point shows if it is 0.
    """
    draw = np.random.default_rng(0).normal
    theta, noise = draw(size=update.dim), draw(size=walk.hub) * bool(walk.mrp.noise)
    if not update.proportional or walk.total(walk.p, _idle_move, update, theta, noise) > 0:
        raise no_limit(
            method,
            "its increment is not shown to be proportional to eta",
            "Return eta times a direction that does not depend on eta.",
        )


def _idle_move(update: Update, x: jax.Array, z: Transition, noise: jax.Array) -> jax.Array:
    return abs(update.increment(x, z._replace(reward=z.reward + noise), 0.0)).sum()


def reward_variance(method: Method, update: Update, walk: Walk, z: Transition) -> float:
    """The variance of the rewards' noise, or 0 if the step reads no reward."""
    if walk.mrp.noise is None or not (degree := update.reward_degree(z)):
        return 0.0
    if degree > 1:
        reason = "the rewards have noise, and its step is not shown to be affine in the reward"
        raise no_limit(method, reason, "List the rewards that can occur as outcomes of the model.")
    if walk.mrp.noise.variance == np.inf:
        raise no_limit(method, "the rewards' noise has infinite variance", "Use df above 2.")
    return walk.mrp.noise.variance


def _require_best_actions(method: Method, solution: Optimal) -> None:
    """Refuse a tie for the best action, in any state whose maximum some update reads."""
    q, owner = solution.theta_star, solution.owner
    best = q >= np.maximum.reduceat(q, solution.first)[owner] - TIE * np.abs(q).max()
    tied = (np.bincount(owner, best) > 1) & (solution.stationary @ solution.moves > 0)
    if tied.any():
        named = solution.mrp.states.names(solution.state[solution.first[tied]])
        raise no_limit(
            method,
            f"the best action is not unique in state {named}, so the update has no derivative at "
            "Q* and the error is not normal",
            "Break the ties in the rewards.",
        )
