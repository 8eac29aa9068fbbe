"""Quantiles of Σ ℓ_i χ²₁, to full relative accuracy in both tails.

Imhof's (1961) integral inverts the moment generating function along the imaginary axis, where a
small tail is lost in cancellation. This one crosses the real axis at the saddle point, where
nothing cancels, and bends to the right, where the integrand dies quickly.
"""

import numpy as np
import scipy  # It loads scipy.optimize, which is slow to import, on first use.
from scipy import special

SPACING = 0.04
NODES = np.arange(0, 10, SPACING)
# A hyperbola that leaves 0 upwards and ends at 60° to the real axis, and its derivative.
PATH = (np.cosh(NODES) - 1) / np.sqrt(3) + 1j * np.sinh(NODES)
TANGENT = np.sinh(NODES) / np.sqrt(3) + 1j * np.cosh(NODES)
TINIEST = 1e-290


def quantile(weights: np.ndarray, q: float) -> float:
    weights = weights[weights > 0]
    if not weights.size:
        return 0.0
    largest, aim = weights.max(), special.logit(q)

    def excess(log_x: float) -> float:
        return _log_odds(weights / largest, np.exp(log_x)) - aim

    # The sum lies between its largest term and that many terms of the largest weight.
    low, high = 2 * special.gammaincinv(np.array([1, len(weights)]) / 2, q) * [0.5, 2]
    if excess(lowest := np.log(max(low, TINIEST))) > 0:
        return 0.0
    return float(largest * np.exp(scipy.optimize.brentq(excess, lowest, np.log(high), xtol=1e-14)))


def _log_odds(weights: np.ndarray, x: float) -> float:
    """The log odds that the sum is below x. The largest weight is 1, and s is in units of 1/x."""
    poles, above = x / 2 / np.maximum(weights, x * TINIEST), x > weights.sum()

    def slope(s: float) -> float:
        return (0.5 / (poles - s)).sum() - 1 - 1 / s

    # A saddle to the right of 0 gives the upper tail, and one to the left gives the lower.
    ends = (1e-9 * x, (0.5 - 1e-9) * x) if above else (-len(weights) - 2, -0.5)
    saddle = scipy.optimize.brentq(slope, *ends)
    width = 1 / np.sqrt((0.5 * (1 / (poles - saddle)) ** 2).sum() + 1 / saddle**2)
    s = saddle + width * PATH
    exponent = -np.log(1 - s[:, None] / poles).sum(1) / 2 - s
    terms = (np.exp(exponent - exponent[0]) * saddle / s * TANGENT).imag
    integral = (terms.sum() - terms[0] / 2) * SPACING * width / abs(saddle) / np.pi
    log_tail = exponent[0].real + np.log(integral)
    odds = log_tail - np.log1p(-np.exp(log_tail))
    return -odds if above else odds
