"""Methods that project on a ball. Its default radius, 2r∞ / ((1 − γ) √ω), is at least ‖θ*‖."""

from dataclasses import replace

import numpy as np

from tdjax.methods.inputs.arguments import Sweep, checked
from tdjax.methods.method import Inputs, Method
from tdjax.methods.numerics.momentum import AdaptiveMomentum
from tdjax.methods.rule import Rule
from tdjax.methods.schedules import Decay
from tdjax.problem.errors import InputError

BHANDARI, LIU = "Bhandari et al. 2018", "Liu and Olshevsky 2021"


def bhandari_fast(*, omega: Sweep | None = None, radius: Sweep | None = None) -> Method:
    """Projected TD(0) with a stepsize for the fast rate, and the uniform average.

        η_t = 1 / (ω (t+1))

    Args:
        omega: ω, in place of the problem's own; a list is a sweep.
        radius: of the ball, in place of 2r∞ / ((1 − γ) √ω); a list is a sweep.

    >>> bhandari_fast(omega=0.01, radius=20)
    bhandari_fast(omega=0.01, radius=20)

    Reference: Bhandari, Russo and Singal, 2018, as a secondary source restates it.
    """

    def recipe(given: Inputs) -> Rule:
        return Rule(1 / given.omega, Decay(power=1), given.radius, average="uniform")

    arguments, guarantee = checked(omega=omega, radius=radius), "fast rate, in expectation"
    return Method("bhandari_fast", arguments, recipe, BHANDARI, guarantee, "secondary source")


def bhandari_robust(*, radius: Sweep | None = None, phi_inf: float | None = None) -> Method:
    """Projected TD(0) with a stepsize for the robust rate, and the uniform average.

        η = 1 / (φ∞² √T)

    Args:
        radius: of the ball, in place of 2r∞ / ((1 − γ) √ω); a list is a sweep.
        phi_inf: φ∞, in place of the largest norm of a state's features.

    >>> bhandari_robust(radius=[5, 20])
    bhandari_robust(radius=[5, 20])

    Reference: Bhandari, Russo and Singal, 2018, as a secondary source restates it.
    """
    arguments, guarantee = checked(radius=radius, phi_inf=phi_inf), "robust rate, in expectation"
    return Method("bhandari_robust", arguments, _robust, BHANDARI, guarantee, "secondary source")


def liu(*, radius: Sweep | None = None, phi_inf: float | None = None) -> Method:
    """The iterates of `bhandari_robust`, which Liu and Olshevsky analyse through the potential.

    The stepsize is their abstract's; the rest is our reconstruction.

    Args:
        radius, phi_inf: as for `bhandari_robust`.

    >>> liu(radius=20)
    liu(radius=20)

    Reference: Liu and Olshevsky, 2021.
    """
    arguments, guarantee = checked(radius=radius, phi_inf=phi_inf), "robust rate, in expectation"
    return Method("liu", arguments, _robust, LIU, guarantee, "reconstruction")


def liu_mean_adjusted(*, radius: Sweep | None = None, phi_inf: float | None = None) -> Method:
    """`liu`, with its values shifted so that their mean is the mean reward seen, over 1 − γ.

    Their abstract has the idea; the formula is our reconstruction. It is for continuing, on-policy
    tasks.

    Args:
        radius, phi_inf: as for `bhandari_robust`.

    >>> liu_mean_adjusted(radius=20)
    liu_mean_adjusted(radius=20)

    Reference: Liu and Olshevsky, 2021.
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
    stepsize: Sweep = 1.0,
    *,
    momentum: float = 0.5,
    epsilon: float = 1.0,
    radius: Sweep | None = None,
) -> Method:
    """AdaTD(0): projected TD(0) with momentum and an adaptive stepsize; the last iterate.

        m ← β m + (1 − β) g        v ← v + ‖g‖²        θ ← Π(θ + η m / √(v + ε))

    g is TD(0)'s direction, δφ. The formula is our reconstruction, and the defaults are our choice.

    Args:
        stepsize: η; a list is a sweep.
        momentum: β, from 0 to below 1.
        epsilon: ε, above 0.
        radius: of the ball, in place of 2r∞ / ((1 − γ) √ω); a list is a sweep.

    >>> sun(0.3, momentum=0.9)
    sun(stepsize=0.3, momentum=0.9, epsilon=1)

    Reference: Sun, Shen, Chen and Li, 2021.
    """

    def recipe(given: Inputs) -> Rule:
        adaptive = AdaptiveMomentum(given.momentum, given.epsilon)
        return Rule(given.stepsize, radius=given.radius, transform=adaptive, average="last")

    arguments = checked(stepsize=stepsize, momentum=momentum, epsilon=epsilon, radius=radius)
    guarantee = "accuracy ε in Õ(1/ε²) steps"
    return Method("sun", arguments, recipe, "Sun et al. 2021", guarantee, "reconstruction")
