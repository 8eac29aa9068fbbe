"""Each method's own fixed point, the errors that have a meaning around it, and what to warn of."""

from tdjax.problem.solutions.family import (
    always_stable,
    average_reward,
    emphatic,
    implicit,
    td,
    tdrc,
)
from tdjax.problem.solutions.linear_sa import linear_sa
from tdjax.problem.solutions.optimal import q_learning
from tdjax.problem.solutions.solution import LinearSolution, Solution
from tdjax.problem.solutions.values import given

__all__ = [
    "LinearSolution",
    "Solution",
    "always_stable",
    "average_reward",
    "emphatic",
    "given",
    "implicit",
    "linear_sa",
    "q_learning",
    "td",
    "tdrc",
]
