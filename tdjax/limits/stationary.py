"""The exact mean that an affine update without traces settles at, under a constant stepsize."""

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from tdjax.limits.expansion import Expansion
from tdjax.limits.update import equations_at
from tdjax.problem.algebra import linear
from tdjax.problem.errors import InputError

MAX_ENTRIES = 2 * 10**7  # outcomes × learned numbers²
FEW_UNKNOWNS = 500  # up to which all eigenvalues are found
SEARCH_VECTORS = 60
SEARCH_WORK = 10**11  # multiplications
ROUNDING = 1e-9
FIRST_ORDER = "theta_star + stepsize × bias is right to first order."


def stationary_mean(expansion: Expansion, stepsize: float, shrinkage: float) -> np.ndarray:
    """The limit of Ex. By state, e = E[x − x*; s] solves

    e(s′) = Σ p [(I − αA) e(s) + α π(s) b].
    """
    walk, live, root = expansion.walk, expansion.live, expansion.root
    d, count = int(live.sum()), max(len(walk.p), walk.hub**2 * (walk.thin > 1))
    if count > (most := MAX_ENTRIES // len(live) ** 2):
        raise InputError(
            f"stationary_mean: found {count:,} transitions, and with {len(live):,} weights it "
            f"works up to {most:,}. {FIRST_ORDER}"
        )
    A, b = walk.each(equations_at, expansion.update, root, np.full(walk.hub, stepsize))
    A, b = A[:, live][..., live] + shrinkage * np.eye(d), b[:, live] - shrinkage * root[live]

    # The unknowns are e at the nodes that outcomes lead to, which may include the hub.
    nodes = np.unique(walk.target)
    into, onward = walk.into[nodes], walk.onward[:, nodes]
    by_outcome = A, walk.source, np.arange(len(A) + 1)
    leaving = sparse.bsr_array(by_outcome, (len(A) * d, walk.hub * d))
    pulls = (_widened(into, d) @ leaving).tocsr() @ _widened(onward, d)
    moves = _widened(walk.moves[nodes] @ onward, d)
    _require_settling(moves - stepsize * pulls, stepsize)

    system = sparse.eye_array(len(nodes) * d) - moves + stepsize * pulls
    inflow = into @ (walk.pi[walk.source, None] * b)
    if linear.is_dense(system):
        system, aim = system.toarray(), stepsize * inflow
        # The sum of all nodes' equations stands in for the first, so a tiny α loses no digits.
        system[:d], aim[0] = _widened(np.ones((1, len(nodes))), d) @ pulls.toarray(), inflow.sum(0)
        errors = np.linalg.solve(system, aim.ravel())
    else:
        errors = linear.solve(system, stepsize * inflow.ravel(), "stationary_mean")
    mean = root.copy()
    mean[live] += errors.reshape(-1, d).sum(0)
    return mean


def _widened(matrix: np.ndarray | sparse.csr_array, d: int) -> sparse.csr_array:
    """The same map, for a vector of d numbers in place of each number."""
    return sparse.kron(sparse.csr_array(matrix), sparse.eye_array(d), format="csr")


def _require_settling(step: sparse.csr_array, stepsize: float) -> None:
    if (radius := _radius(step)) > 1 + ROUNDING:
        raise InputError(
            f"stationary_mean: at the stepsize {stepsize:g} the mean diverges, by a factor of "
            f"{radius:.6g} at each update. Use a smaller stepsize."
        )


def _radius(step: sparse.csr_array) -> float:
    """The largest modulus of an eigenvalue."""
    if (size := step.shape[0]) <= FEW_UNKNOWNS:
        return np.abs(np.linalg.eigvals(step.toarray())).max()
    rounds = SEARCH_WORK // (SEARCH_VECTORS * (step.nnz + 4 * SEARCH_VECTORS * size))
    start = np.random.default_rng(0).normal(size=size)
    try:
        values, _ = linalg.eigs(
            step, 4, v0=start, ncv=SEARCH_VECTORS, maxiter=max(1, rounds), tol=ROUNDING / 10
        )
    except linalg.ArpackNoConvergence:
        if not linear.is_dense(step):
            raise InputError(
                f"stationary_mean: its {size:,} equations have too many slow modes to show that "
                f"the mean settles. {FIRST_ORDER}"
            ) from None
        values = np.linalg.eigvals(step.toarray())
    return np.abs(values).max()
