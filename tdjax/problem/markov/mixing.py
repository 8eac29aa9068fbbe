"""The paper's τ and the usual t_mix(1/4), from the distances d(k) = max_s TV(Pᵏ(s,·), π).

τ is valid if d(k) ≤ 4·2^(−(k+1)/τ) for every k ≥ 0. Two facts turn that into a finite check:
d never grows, and 2d is submultiplicative. So once 2d(m) ≤ 2^(−m/τ), the steps before m vouch
for all later ones.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tdjax.problem.errors import InputError

DENSE_STATES = 2_048
SLACK = 1.008  # the least τ itself may have no finite proof
KEPT_ENTRIES = 100_000_000  # of the squarings; at least the last 23 always fit
MAX_DOUBLINGS = 1_000
SCAN_WORK = 3e10  # multiplications allowed for following every start state of a large chain
SCAN_WIDTH = 32
MANY_STATES, MANY_STEPS = 300, 64  # below either, looking for a basis does not pay
LEFT_OUT = 1e-12  # the share of a deviation that its basis may miss, which is about its rounding


class Mixing(NamedTuple):
    tau: float  # always valid
    t_mix: int  # the first k with d(k) ≤ 1/4
    tight: bool  # True if tau is within 1% of the least valid value, False if only an upper bound


class Deviation(NamedTuple):
    """Pᵏ − 1πᵀ as `matrix` · 2^`log_norm`, since proofs can need distances of 10⁻¹⁰⁰."""

    steps: int
    matrix: np.ndarray
    log_norm: float  # log₂ of 2d(k)
    basis: np.ndarray | None = None  # a few orthonormal columns that span the matrix's, if known

    @classmethod
    def of(cls, steps: int, matrix: np.ndarray, log_scale: float = 0.0) -> "Deviation":
        """`matrix` is overwritten."""
        if (norm := _row_norm(matrix)) == 0:
            return cls(steps, matrix, -math.inf)
        matrix /= norm
        return cls(steps, matrix, log_scale + math.log2(norm))

    def then(self, other: "Deviation") -> "Deviation":
        """The deviation after the steps of both.

        After many steps only a few slow modes are left, and a basis of them makes this far cheaper.
        """
        basis = self.basis
        if basis is None and self.steps >= MANY_STEPS and len(self.matrix) >= MANY_STATES:
            basis = _few_modes(self.matrix)
        if basis is None:
            product = self.matrix @ other.matrix
        else:
            product = basis @ (basis.T @ self.matrix @ other.matrix)
        after = Deviation.of(self.steps + other.steps, product, self.log_norm + other.log_norm)
        return after._replace(basis=basis)

    @property
    def least_tau(self) -> float:
        """No smaller τ satisfies the definition at this step."""
        return (self.steps + 1) / (3 - self.log_norm)

    @property
    def mixed(self) -> bool:
        """Whether d ≤ 1/4."""
        return self.log_norm <= -1 + 1e-12

    def closes_proof(self, tau: float) -> bool:
        """Whether 2d ≤ 2^(−steps/τ) here, so that later steps need no check."""
        return self.steps > 0 and self.log_norm <= -self.steps / tau


def _row_norm(matrix: np.ndarray) -> float:
    return np.abs(matrix).sum(axis=1).max()


def _few_modes(matrix: np.ndarray) -> np.ndarray | None:
    """Orthonormal columns that span those of `matrix`, if a sixth as many are enough."""
    sample = matrix @ np.random.default_rng(0).standard_normal((len(matrix), len(matrix) // 6))
    vectors, sizes, _ = np.linalg.svd(sample, full_matrices=False)
    rank = np.count_nonzero(sizes > LEFT_OUT * sizes[0])
    basis = vectors[:, : rank + rank // 4 + 8]  # with a margin, since the sample is random
    return basis if _row_norm(matrix - basis @ (basis.T @ matrix)) <= LEFT_OUT else None


def dense_mixing(P: np.ndarray, pi: np.ndarray) -> Mixing:
    """Both mixing times, in a number of matrix products that grows like log τ."""
    start = Deviation.of(0, np.eye(len(P)) - pi)
    powers, t_mix = [Deviation.of(1, P - pi)], 0 if start.mixed else None
    least = start.least_tau
    for _ in range(MAX_DOUBLINGS):
        last = powers[-1]
        least = max(least, last.least_tau)
        if t_mix is None and last.mixed:
            t_mix = _first_mixed(start, powers)
        if t_mix is not None and last.closes_proof(max(1, SLACK * least)):
            # A coarse pass finds the peak, so that the fine one need not creep up to it.
            for slack in (1.1, SLACK):
                least = _scan(start, powers, least, slack)
            return Mixing(max(1.0, SLACK * least), t_mix, tight=True)
        if last.mixed:
            powers.append(last.then(last))
        else:  # Subtracting π this early would round a leak of 10⁻¹⁷ away.
            P = P @ P
            P /= P.sum(axis=1, keepdims=True)
            powers.append(Deviation.of(2 * last.steps, P - pi))
        del powers[: -(KEPT_ENTRIES // P.size)]
    raise InputError(
        "P: the chain takes more than 1e300 steps to mix, so τ is not a float. "
        "Pass tau=... or use a method that does not need τ."
    )


def _first_mixed(start: Deviation, powers: list[Deviation]) -> int:
    """t_mix, by bisection over the powers, of which only the last is mixed."""
    unmixed = start
    for power in reversed(powers[:-1]):
        trial = power if unmixed is start else unmixed.then(power)
        if not trial.mixed:
            unmixed = trial
    return unmixed.steps + powers[0].steps


def _scan(start: Deviation, powers: list[Deviation], least: float, slack: float) -> float:
    """Raise the lower bound `least` until `slack` times it is proven valid."""
    here = start
    while True:
        least = max(least, here.least_tau)
        tau = max(1, slack * least)
        if here.closes_proof(tau) or here.steps >= powers[-1].steps:
            return least
        vouched_for = tau * (3 - here.log_norm) - here.steps  # steps, because d never grows
        stride = next(power for power in reversed(powers) if power.steps <= vouched_for)
        here = stride if here is start else here.then(stride)


def scanned_mixing(
    advance: Callable[[np.ndarray], np.ndarray], pi: np.ndarray, entries: int
) -> Mixing:
    """Both mixing times of a large chain that mixes fast, by following every start state.

    `advance` takes columns of laws one step on, at a cost of `entries` multiplications each.
    """
    n = len(pi)
    horizon = int(SCAN_WORK / (n * (entries + 3 * n)))
    curves = []
    for first in range(0, n, SCAN_WIDTH):
        deviation = np.eye(n, min(SCAN_WIDTH, n - first), -first) - pi[:, None]
        curve = [np.abs(deviation).sum(axis=0).max()]
        while curve[-1] > 1e-3 and len(curve) <= horizon:
            deviation = advance(deviation)
            curve.append(np.abs(deviation).sum(axis=0).max())
        if curve[-1] > 0.5:
            raise InputError(
                f"tau: no mixing time can be proven in reasonable time for these {n:,} states "
                f"(any chain of up to {DENSE_STATES:,} can). Pass tau=... with a value that you "
                "know to be valid, such as t_mix(1/4) + 1, or use a method that does not need τ."
            )
        curves.append(curve)
    steps = np.arange(max(map(len, curves)))
    # A curve that stopped early lies between 0 and its last value from there on.
    above = np.max([np.pad(c, (0, len(steps) - len(c)), "edge") for c in curves], axis=0)
    below = np.max([np.pad(c, (0, len(steps) - len(c))) for c in curves], axis=0)
    log_above, log_below = np.log2(np.maximum([above, below], 1e-12))
    t_mix = int(np.argmax(above <= 0.5))
    so_far = np.maximum.accumulate((steps + 1) / (3 - log_above))
    proven = np.maximum(so_far[t_mix:], steps[t_mix:] / -log_above[t_mix:])
    tau = max(1.0, float(proven.min()) * (1 + 1e-9))
    least = max(1.0, ((steps + 1) / (3 - log_below)).max())
    return Mixing(tau, t_mix, tight=bool(tau <= 1.01 * least))
