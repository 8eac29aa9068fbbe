"""What a stepsize does in the long run, judged from its values far out."""

import numpy as np

from tdjax.methods.guarantees.stepsize_sums import on_host
from tdjax.methods.numerics.precision import float64_device
from tdjax.methods.rule import Rule
from tdjax.methods.schedules import Decay

FAR = np.round(np.geomspace(1e12, 9e15, 24))  # A float holds every whole number up to here.
DOUBT = 1e-3  # in the exponent. A factor of log t moves it by 0.009 between the ends of FAR.
QUALIFIES = 'methods.td(0.5, "uniform", decay=0.67)'


def far_values(rule: Rule) -> np.ndarray | None:
    """The stepsizes at the steps FAR; None unless they are all positive numbers."""
    if isinstance(rule.schedule, Decay):
        values = on_host(rule.schedule)(FAR)
    else:
        try:
            with float64_device(), np.errstate(all="ignore"):
                values = np.array([np.asarray(rule.schedule(t), float).item() for t in FAR])
        except Exception:  # A user's function need not work past the horizon.
            return None
    return rule.scale * values if (np.isfinite(values) & (values > 0)).all() else None


def constant(rule: Rule) -> float | None:
    """The stepsize, if it ends up constant."""
    values = far_values(rule)
    return None if values is None or np.ptp(values) else float(values[0])


def why_not_polyak(rule: Rule) -> str | None:
    """Why the stepsize is not known to fall as t^−ν with ½ < ν < 1."""
    if (values := far_values(rule)) is not None:
        if not np.ptp(values):
            return "the stepsize is constant"
        exponents = -np.diff(np.log(values)) / np.diff(np.log(FAR))
        if np.ptp(exponents) < DOUBT:
            nu = exponents[-1]
            return None if 0.5 + DOUBT < nu < 1 - DOUBT else f"the stepsize goes as t^{-nu:.3g}"
    return "the stepsize is not seen to fall as a power of t"
