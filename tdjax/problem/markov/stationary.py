"""The stationary law of an irreducible chain of any size."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from tdjax.problem.errors import InputError
from tdjax.problem.markov.elimination import (
    DENSE_STATES,
    eliminate_dense,
    eliminate_sparse,
    without_diagonal,
)

AGREEMENT = 1e-9  # relative, in every state
WEAK = 1e-4  # a jump this much rarer than its row's likeliest may be all that joins two blocks


def stationary_law(P: sparse.csr_array) -> np.ndarray:
    """Well-connected chains fill in but iterate quickly; rings and grids do the reverse."""
    if P.shape[0] <= DENSE_STATES:
        return eliminate_dense(P.toarray())
    law = _iterate(P, rounds=4)
    if law is None:
        law = eliminate_sparse(P)
    if law is None:
        law = _iterate(P, rounds=60)
    if law is None:
        raise InputError(
            f"P: the stationary law of these {P.shape[0]:,} states is out of reach: the chain "
            "mixes too slowly for iteration and is too well connected for elimination. "
            "Merge states, or study its nearly closed parts one at a time."
        )
    return law


def _iterate(P: sparse.csr_array, rounds: int) -> np.ndarray | None:
    """π if two different guesses settle on it, else None.

    A small residual alone proves little: any split of the mass between two barely joined blocks
    has one.
    """
    moves = without_diagonal(P)
    exit_rate = moves.sum(axis=1)
    jumps = sparse.csr_array(sparse.diags_array(1 / exit_rate) @ moves)
    n, forward, blocks = P.shape[0], jumps.T.tocsr(), _blocks(jumps)
    imbalance = sparse.eye_array(n, format="csr") - forward

    def improve(law: np.ndarray) -> np.ndarray:
        step, _ = linalg.lgmres(imbalance, -(imbalance @ law), rtol=1e-8, atol=1e-18, maxiter=2)
        law = np.abs(law + step)
        for _ in range(30):  # Krylov steps leave absolute errors; these make them relative
            law = 0.2 * law + 0.8 * (forward @ law)
        return _rebalance(law, jumps, blocks)

    tilted = np.random.default_rng(0).exponential(size=n) * np.linspace(0.1, 1, n)
    first, second = np.full(n, 1 / n), tilted / tilted.sum()
    for _ in range(rounds):
        first, second = improve(first), improve(second)
        error = np.maximum(np.abs(first - second), np.abs(imbalance @ first))
        if (error <= AGREEMENT * first).all():
            law = improve(first) / exit_rate
            return law / law.sum()
    return None


def _blocks(jumps: sparse.csr_array) -> np.ndarray:
    """Number the groups of states that only weak jumps join."""
    likeliest = np.repeat(jumps.max(axis=1).toarray().ravel(), np.diff(jumps.indptr))
    strong = jumps.copy()
    strong.data[strong.data < WEAK * likeliest] = 0
    strong.eliminate_zeros()
    count, block = csgraph.connected_components(strong, directed=False)
    return block if count <= DENSE_STATES else np.zeros_like(block)


def _rebalance(law: np.ndarray, jumps: sparse.csr_array, block: np.ndarray) -> np.ndarray:
    """Give each block the mass that the flows between blocks call for."""
    within = law / np.bincount(block, law)[block]
    if not block.any():
        return within
    member = sparse.csr_array((np.ones(len(law)), (np.arange(len(law)), block)))
    flows = member.T @ sparse.diags_array(within) @ jumps @ member
    return within * eliminate_dense(flows.toarray())[block]
