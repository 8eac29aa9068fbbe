"""TD(λ). At λ = 0 it is the rule's default algorithm, which the theory recognises."""

import numpy as np
from jax import Array
from jax.tree_util import Partial

from tdjax.methods.algorithm import Algorithm, Stepped, Transition, td_error
from tdjax.methods.family.assembly import assembled, options
from tdjax.methods.family.traces import Trace, eligibility, first_trace, has_trace
from tdjax.methods.inputs.arguments import Optimiser, Stepsize, Sweep, checked
from tdjax.methods.method import Method
from tdjax.methods.numerics.lazy import Weights
from tdjax.problem import solutions


def td(
    stepsize: Stepsize,
    average: str = "stepsize",
    radius: Sweep | None = None,
    *,
    lam: Sweep = 0,
    decay: float | None = None,
    t0: float | None = None,
    thin: int | None = None,
    transform: Optimiser | None = None,
) -> Method:
    """TD(λ), with any stepsize, average, projection, thinning or Optax optimiser.

        δ = r + γ φ′ᵀθ − φᵀθ        z ← ρ (γλ z + φ)        θ ← θ + η δ z

    ρ is 1 on-policy. An episode's end clears the trace z.

    Args:
        stepsize: η: a number, a list of numbers to sweep, an Optax schedule or any function of the
            number of updates made. An Optax optimiser here means `td(1.0, transform=optimiser)`.
        average: the output. "stepsize" weights θ_0..θ_{T−1} by η_t, "uniform" weights them
            equally, "tail" is the mean of their later half, and "last" is θ_T.
        radius: project each iterate on the ball of this radius; a list is a sweep.
        lam: λ, from 0 to 1; a list is a sweep.
        decay, t0: ν and t₀, which make the stepsize η/(t + t₀)^ν. By default t₀ is 1.
        thin: update on one transition in so many, and drop the rest.
        transform: an Optax transformation of the update, which the stepsize then multiplies.
            Optimisers such as `optax.adam` and stages such as `optax.clip` both move θ along δz.

    >>> import tdjax
    >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
    >>> tdjax.simulate(mrp, phi, td(0.1), steps=1000, runs=1000).samples.potential.dims
    ('run', 'step')
    >>> td(0.1, "tail", lam=[0, 0.5])
    td(stepsize=0.1, average='tail', lam=[0, 0.5])

    Reference: Sutton, Learning to predict by the methods of temporal differences, 1988.
    """
    given = options(stepsize, average, radius, thin, transform, decay, t0)
    numbers = checked(lam=lam)
    plain = np.ndim(numbers["lam"]) == 0 and not has_trace(numbers)
    return assembled(
        "td",
        None if plain else Algorithm(Partial(_td), first_trace(numbers), sparse=True),
        lambda facts, own: solutions.td(facts, own.get("lam", 0)),
        given,
        {} if plain else numbers,
        needs_path=has_trace(numbers),
        citation="Sutton 1988",
        evidence="secondary source",
    )


def _td(theta: Weights, carried: Trace, z: Transition, eta: Array, lam: Array) -> Stepped:
    trace, carried = eligibility(carried, z, lam)
    return eta * td_error(theta, z) * trace, carried
