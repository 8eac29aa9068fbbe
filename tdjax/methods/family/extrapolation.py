"""Richardson-Romberg extrapolation, which takes the first-order bias out of a constant stepsize."""

from dataclasses import replace
from functools import wraps

from tdjax.methods.method import Inputs, Method
from tdjax.methods.rule import Rule
from tdjax.methods.schedules import Decay
from tdjax.problem.errors import InputError


def richardson_romberg(method: Method) -> Method:
    """The extrapolation 2θ(η) − θ(2η), from two copies of a method on one path.

    A constant stepsize leaves a bias ηB + O(η²), which averaging keeps. This leaves O(η²). Every
    statistic is of the combination, and a sweep of the stepsize names the smaller one.

    Args:
        method: one with a constant stepsize.

    >>> from tdjax.methods import td
    >>> richardson_romberg(td(0.1, "tail"))
    richardson_romberg(method='td', stepsize=0.1, average='tail')

    Reference: Huo, Chen and Xie, Bias and extrapolation in Markovian linear stochastic
    approximation with constant stepsizes, 2023.
    """
    if not isinstance(method, Method):
        raise InputError(f"method: found {method!r:.60}. Pass one such as methods.td(0.1, 'tail').")
    if "method" in method.arguments:
        raise InputError(f"method: {method!r} is extrapolated already. Use it as it is.")

    @wraps(method.recipe)  # Its module tells a built-in method from a user's.
    def recipe(given: Inputs) -> Rule:
        rule = method.recipe(given)
        if rule.schedule != Decay() or rule.update.output:
            raise InputError(
                f"method: {method!r} has no constant stepsize, or an output of its own, so there "
                "is no bias of the form ηB to remove. Pass one such as methods.td(0.1, 'tail')."
            )
        return replace(rule, algorithm=rule.update, extrapolates=True)

    return replace(
        method,
        name="richardson_romberg",
        arguments={"method": method.name, **method.arguments},
        recipe=recipe,
        # Where the stepsize moves the fixed point, the aim is its limit as the stepsize falls.
        solve=lambda facts, arguments: method.solve(facts, {**arguments, "stepsize": None}),
        citation="Huo, Chen and Xie 2023",
        guarantee="",
        evidence="",
    )
