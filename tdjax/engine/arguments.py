"""The types of what `simulate`, and the functions that pass their arguments on to it, take."""

from collections.abc import Callable, Collection, Mapping, Sequence
from os import PathLike
from typing import Any, TypeAlias, TypedDict, TypeVar

import numpy.typing as npt
from jax import Array
from scipy import sparse

from tdjax.methods.method import Method
from tdjax.problem.mrp import MRP
from tdjax.problem.start import Normal

T = TypeVar("T")
Labelled: TypeAlias = Mapping[Any, T]  # Its keys, all text or all numbers, label a dimension.
Several: TypeAlias = Sequence[T] | Labelled[T]  # A family's sweep is a list.

# (states, d), dense or sparse; None for tabular features. An array of three axes is a stack.
FeatureMatrix: TypeAlias = npt.ArrayLike | sparse.sparray | sparse.spmatrix | None
# A state's index or label, "stationary", or a law: as an array, or as a dict by state.
Start: TypeAlias = npt.ArrayLike | Mapping[Any, float]
Theta0: TypeAlias = npt.ArrayLike | Normal | None  # (d,), or (matrices, d) for a stack

Models: TypeAlias = MRP | Several[MRP]
Features: TypeAlias = FeatureMatrix | Several[FeatureMatrix] | Labelled[Several[FeatureMatrix]]
Methods: TypeAlias = Method | Several[Method]
Starts: TypeAlias = Start | Labelled[Start]  # A dict gives each model its own.
Theta0s: TypeAlias = Theta0 | Labelled[Theta0] | Labelled[Labelled[Theta0]]
Checkpoints: TypeAlias = npt.ArrayLike  # a count, or a list of steps
Record: TypeAlias = str | Collection[str]
Statistic: TypeAlias = Callable[[Array, Array | None], Array]  # (θ, θ*) → a number


class RunOptions(TypedDict, total=False):
    """How a run begins and moves, and the user's own statistics of it."""

    theta0: Theta0s
    start: Starts
    sampling: str
    statistics: Mapping[str, Statistic] | None
    peaks: Mapping[str, Statistic] | None


class ExperimentOptions(RunOptions, total=False):
    """Every option that decides an experiment's values, apart from `steps`."""

    checkpoints: Checkpoints
    dtype: npt.DTypeLike
    record: Record
    burn_in: int | None
    batches: int | None
    direction: npt.ArrayLike | None


class PassedOptions(ExperimentOptions, total=False):
    """The keywords of `simulate`, apart from `steps`, `runs` and `seed`."""

    first_run: int
    threads: int | None
    engine: str
    out: str | PathLike[str] | None
    overwrite: bool


class SimulateOptions(PassedOptions, total=False):
    """The keywords of `simulate`, apart from `steps`."""

    runs: int
    seed: int
