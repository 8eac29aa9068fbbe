"""Methods that project on a ball. Its default radius, 2r∞ / ((1 − γ) √ω), is at least ‖θ*‖."""

from dataclasses import replace
from typing import Any

import numpy as np

from tdjax.methods.inputs.arguments import checked
from tdjax.methods.method import Inputs, Method
from tdjax.methods.numerics.momentum import AdaptiveMomentum
from tdjax.methods.rule import Rule
from tdjax.methods.schedules import Decay
from tdjax.problem.errors import InputError

BHANDARI, LIU = "Bhandari et al. 2018", "Liu and Olshevsky 2021"


def bhandari_fast(*, omega: Any = None, radius: Any = None) -> Method:
    """Bhandari, Russo and Singal's η_t = 1 / (ω (t+1)), projected, with the uniform average.

    It follows a secondary source.
    """

    def recipe(given: Inputs) -> Rule:
        return Rule(1 / given.omega, Decay(power=1), given.radius, average="uniform")

    arguments, guarantee = checked(omega=omega, radius=radius), "fast rate, in expectation"
    return Method("bhandari_fast", arguments, recipe, BHANDARI, guarantee, "secondary source")


def bhandari_robust(*, radius: Any = None, phi_inf: float | None = None) -> Method:
    """Bhandari, Russo and Singal's η = 1 / (φ∞² √T), projected, with the uniform average.

    It follows a secondary source.
    """
    arguments, guarantee = checked(radius=radius, phi_inf=phi_inf), "robust rate, in expectation"
    return Method("bhandari_robust", arguments, _robust, BHANDARI, guarantee, "secondary source")


def liu(*, radius: Any = None, phi_inf: float | None = None) -> Method:
    """Liu and Olshevsky analyse the iterates of `bhandari_robust` through the potential.

    The stepsize is their abstract's; the rest is our reconstruction.
    """
    arguments, guarantee = checked(radius=radius, phi_inf=phi_inf), "robust rate, in expectation"
    return Method("liu", arguments, _robust, LIU, guarantee, "reconstruction")


def liu_mean_adjusted(*, radius: Any = None, phi_inf: float | None = None) -> Method:
    """`liu`, with the estimated values shifted so that their mean is the mean reward over 1 − γ.

    Their abstract has the idea; the formula is our reconstruction.
    """

    def recipe(given: Inputs) -> Rule:
        if given.facts.mrp.episodic:  # as every task with γ = 1 is
            raise InputError(
                "method: liu_mean_adjusted takes the mean value to be the mean reward over 1 − γ, "
                "which is false for an episodic task such as this one. Use liu instead."
            )
        return replace(_robust(given), adjust_mean=True)

    arguments = checked(radius=radius, phi_inf=phi_inf)
    guarantee = "robust rate, with 1/(1 − γ) only in a lower-order term"
    return Method("liu_mean_adjusted", arguments, recipe, LIU, guarantee, "reconstruction")


def _robust(given: Inputs) -> Rule:
    stepsize = 1 / (given.phi_inf**2 * np.sqrt(given.steps))
    return Rule(stepsize, radius=given.radius, average="uniform")


def sun(
    stepsize: Any = 1.0, *, momentum: float = 0.5, epsilon: float = 1.0, radius: Any = None
) -> Method:
    """Sun, Shen, Chen and Li's AdaTD(0): θ ← Π(θ + η m / √(v + ε)), with the last iterate.

    m is the moving average of g and v the running sum of ‖g‖². The formula is our
    reconstruction, and the defaults are our choice.
    """

    def recipe(given: Inputs) -> Rule:
        adaptive = AdaptiveMomentum(given.momentum, given.epsilon)
        return Rule(given.stepsize, radius=given.radius, transform=adaptive, average="last")

    arguments = checked(stepsize=stepsize, momentum=momentum, epsilon=epsilon, radius=radius)
    guarantee = "accuracy ε in Õ(1/ε²) steps"
    return Method("sun", arguments, recipe, "Sun et al. 2021", guarantee, "reconstruction")
