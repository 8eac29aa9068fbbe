"""What eligibility traces do to A and b, and whether their variance is finite."""

import math
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from tdjax.problem.algebra import linear
from tdjax.problem.analysis import Facts
from tdjax.problem.errors import InputError
from tdjax.problem.mrp import MRP
from tdjax.problem.solutions.formulas import projected_equations

MAX_FILLED = 25_000_000  # states × sparse features
STATES_PER_FEATURE = 20  # up to which one dense factorisation beats a sparse solve for each feature
DENSE_STATES = 200  # up to which all eigenvalues are found
POWER_STEPS = 2000

_growths: WeakKeyDictionary[MRP, float] = WeakKeyDictionary()


def equations(
    rows: np.ndarray, bellman: sparse.csr_array, reward: np.ndarray, W: np.ndarray, lam: float
) -> tuple[np.ndarray, np.ndarray]:
    """The dense A and b, from I − K and the features of the states that have weight."""
    visited = W > 0
    factorise = len(rows) <= STATES_PER_FEATURE * rows.shape[1] and len(rows) ** 2 <= MAX_FILLED

    def solve(matrix: sparse.csr_array, columns: np.ndarray) -> np.ndarray:
        return linear.solve(matrix.toarray() if factorise else matrix, columns, "lam")

    bellman, identity = linear.block(bellman, visited), sparse.eye_array(len(rows), format="csr")
    return projected_equations(
        rows, W[visited], bellman, reward[visited], lam or None, identity, solve
    )


def dense_rows(facts: Facts, task: str) -> np.ndarray:
    """The dense features of the states that the chain keeps visiting. An error names `task`."""
    facts.span.require_small(task)
    rows = facts.phi[facts.span.visited]
    if sparse.issparse(rows) and np.prod(rows.shape) > MAX_FILLED:
        raise InputError(
            f"phi: found {rows.shape[0]:,} states × {facts.dim:,} sparse features, which {task} "
            f"makes dense. The limit is {MAX_FILLED:,} entries: use fewer features."
        )
    return linear.dense(rows)


def follow_on(mrp: MRP) -> np.ndarray:
    """(I − Kᵀ)⁻¹π: the mean of emphatic TD's F in each state, times the state's probability."""
    visited, weights = mrp.stationary > 0, np.zeros(mrp.n_states)
    bellman = linear.block(mrp.bellman_matrix, visited)
    weights[visited] = linear.solve(bellman.T, mrp.stationary[visited], "etd")
    return np.maximum(weights, mrp.stationary)


def cautions(mrp: MRP, lam: float) -> list[str]:
    """A warning if TD(λ)'s trace has infinite variance, and else none."""
    if not mrp.off_policy or lam == 0 or lam**2 * (growth := _growth(mrp)) < 1:
        return []
    safe = math.floor(1000 / math.sqrt(growth)) / 1000
    return [
        f"The trace has infinite variance: λ² radius(K₂) = {lam**2 * growth:.4g} is not below 1, "
        f"so sample means will mislead. Trust quantiles, or use lam={safe:g} or less."
    ]


def emphatic_cautions(mrp: MRP) -> list[str]:
    if not mrp.off_policy or (growth := _growth(mrp)) < 1:
        return []
    return [
        f"The emphatic trace has infinite variance at every lam: radius(K₂) = {growth:.4g} is not "
        "below 1, so sample means will mislead. Trust quantiles."
    ]


def _growth(mrp: MRP) -> float:
    """radius(K₂), where K₂ sums p(ργ)²: what a step multiplies a trace's second moment by."""
    if mrp not in _growths:
        outcomes, shape = mrp.outcomes, (mrp.n_states, mrp.n_states)
        weight = outcomes.probability * (outcomes.ratio * mrp.gamma * outcomes.continues) ** 2
        squares = sparse.csr_array((weight, (outcomes.source, outcomes.target)), shape)
        _growths[mrp] = _radius(linear.block(squares, mrp.stationary > 0))
    return _growths[mrp]


def _radius(matrix: sparse.csr_array) -> float:
    """The largest modulus of an eigenvalue, for a matrix with no negative entry."""
    # Only cycles count. Growth along a path that never returns would pass for an eigenvalue.
    component = csgraph.connected_components(matrix > 0, connection="strong")[1]
    entries = matrix.tocoo(copy=True)
    entries.data *= component[entries.row] == component[entries.col]
    matrix = entries.tocsr()
    if matrix.shape[0] <= DENSE_STATES:
        return float(np.abs(np.linalg.eigvals(matrix.toarray())).max())
    x = np.full(matrix.shape[0], 1 / matrix.shape[0])
    for _ in range(POWER_STEPS):
        image = matrix @ x
        radius = image.sum()
        if np.abs(image - radius * x).sum() <= 1e-9 * radius:
            break
        x = (x + image / radius) / 2  # Half a step, so that a periodic chain settles too.
    return float(radius)
