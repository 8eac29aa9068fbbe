"""The stationary law of an irreducible chain of any size."""

from itertools import count

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from tdjax.problem.algebra.sparse_system import MAX_LU_WORK, QUICK_LU_WORK, SparseSystem
from tdjax.problem.errors import InputError
from tdjax.problem.markov.elimination import (
    DENSE_STATES,
    eliminate_dense,
    eliminate_sparse,
    without_diagonal,
)

AGREEMENT = 1e-9  # relative, in every state
HUGE = 30_000  # states, past which the other methods can take many times as long as iteration
STEADY_GAIN = 4  # the fall in the error that earns such a chain one more round
REFINEMENTS = 4
DISTRUST = 1e-5  # the share of a state's flow that counts as rounded: it caps the condition number
WEAK = 1e-4  # a jump this much rarer than its row's likeliest may be all that joins two blocks
UNDERFLOW = 1e-290  # a smaller flow between two states may have lost its digits
LONGEST_STAY = 1e250  # steps; times such a flow, it is still no mass to speak of


def stationary_law(P: sparse.csr_array) -> np.ndarray:
    """π of an irreducible chain. It is refused if underflow may have hidden some of its mass."""
    law = _solve(P)
    is_kept = sparse.diags_array(law) @ P > UNDERFLOW
    if is_kept.nnz < P.nnz:
        _, region = csgraph.connected_components(is_kept, connection="strong")
        is_beyond = region != region[law.argmax()]
        if is_beyond.any() and _share_outside(P, is_beyond) < 1 / LONGEST_STAY:
            raise InputError(
                "P: the chain has two regions that each take over 1e250 steps to leave, so "
                "float64 cannot tell how π is shared between them. No run would cross: study "
                "each region as a chain of its own."
            )
    return law


def _share_outside(P: sparse.csr_array, is_inside: np.ndarray) -> float:
    """1 / (1 + the mean time to leave some states, from a uniform start among them)."""
    rows, size = P[is_inside], is_inside.sum()
    leaving, entering = rows[:, ~is_inside].sum(axis=1)[:, None], np.full((1, size), 1 / size)
    restarting = sparse.block_array([[rows[:, is_inside], leaving], [entering, None]], format="csr")
    law = eliminate_sparse(restarting)
    return (_solve(restarting) if law is None else law)[-1]


def _solve(P: sparse.csr_array) -> np.ndarray:
    """π by the first method that can vouch for its answer.

    Iteration suits well-connected chains, LU suits grids, and elimination suits rings and queues.
    """
    if P.shape[0] <= DENSE_STATES:
        return eliminate_dense(P.toarray())
    law = _iterate(P, rounds=4)
    if law is None:
        law = _factorise(P)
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


def _factorise(P: sparse.csr_array) -> np.ndarray | None:
    """π by sparse LU. None if that is too costly or too inexact, or if elimination is as quick.

    The best-connected state's weight is fixed at 1, and the balance equations give the others.
    """
    moves = without_diagonal(P)
    exit_rate, is_free = moves.sum(axis=1), np.ones(P.shape[0], dtype=bool)
    is_free[np.argmax(np.diff(moves.indptr) + np.bincount(moves.indices))] = False
    balance = sparse.csr_array((sparse.diags_array(exit_rate) - moves).T)[is_free][:, is_free]
    system = SparseSystem(balance, sparse.eye_array(balance.shape[0]), "P")
    if not QUICK_LU_WORK < system.lu_work <= MAX_LU_WORK:
        return None
    law = np.where(is_free, 0.0, 1.0)
    try:
        for _ in range(REFINEMENTS):
            # Opposite flows cancel edge by edge, which rounds far less than two totals would.
            flows = sparse.diags_array(law) @ moves
            net = flows.T - flows
            law[is_free] += (step := system.by_factors(net.sum(axis=1)[is_free]))
    except RuntimeError:  # A pivot rounded to 0, because the chain nearly splits.
        return None
    # The inverse has no negative entry, so it carries a bound on rounding to one on the error.
    sizes = abs(net).sum(axis=1) + DISTRUST * law * exit_rate
    error = np.abs(step) + np.abs(system.by_factors(np.finfo(float).eps * sizes[is_free]))
    return law / law.sum() if (error < AGREEMENT * law[is_free]).all() else None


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
    worst = np.inf
    for done in count(1):
        first, second = improve(first), improve(second)
        error = np.maximum(np.abs(first - second), np.abs(imbalance @ first))
        if (error <= AGREEMENT * first).all():
            law = improve(first) / exit_rate
            return law / law.sum()
        before, worst = worst, error.max()
        if done >= rounds and not (n > HUGE and STEADY_GAIN * worst < before):
            break
    return None


def _blocks(jumps: sparse.csr_array) -> np.ndarray:
    """Number the groups of states that only weak jumps join."""
    likeliest = np.repeat(jumps.max(axis=1).toarray().ravel(), np.diff(jumps.indptr))
    strong = jumps.copy()
    strong.data[strong.data < WEAK * likeliest] = 0
    strong.eliminate_zeros()
    n_blocks, block = csgraph.connected_components(strong, directed=False)
    return block if n_blocks <= DENSE_STATES else np.zeros_like(block)


def _rebalance(law: np.ndarray, jumps: sparse.csr_array, block: np.ndarray) -> np.ndarray:
    """Give each block the mass that the flows between blocks call for."""
    within = law / np.bincount(block, law)[block]
    if not block.any():
        return within
    member = sparse.csr_array((np.ones(len(law)), (np.arange(len(law)), block)))
    flows = member.T @ sparse.diags_array(within) @ jumps @ member
    return within * eliminate_dense(flows.toarray())[block]
