"""Models from files and DataFrames, and the inputs that go with a model."""

from collections.abc import Mapping

from tdjax.problem.algebra import Matrix
from tdjax.problem.model.mdp import Policy
from tdjax.problem.model.states import StateOrLaw
from tdjax.problem.mrp import MRP
from tdjax.problem.paths import FilePath
from tdjax.problem.readers import files
from tdjax.problem.readers.files import Source
from tdjax.problem.readers.model import read_chain
from tdjax.problem.readers.per_state import PerState
from tdjax.problem.readers.policies import read_policy
from tdjax.problem.readers.roles import Columns


def read_mrp(
    source: Source,
    rewards: Source | None = None,
    *,
    gamma: float,
    policy: Source | None = None,
    target_policy: Source | None = None,
    normalize: bool = False,
    episodic: bool = False,
    restart: Source | StateOrLaw | None = None,
    columns: Columns | None = None,
    layout: str | None = None,
    first_action: int | None = None,
) -> MRP:
    """The model in a file or a DataFrame. docs/formats.md has the layouts.

    Inputs that have labels are matched to the states by them. A source that has several meanings
    is refused, and `mrp.reading` says how any other was read.

    Args:
        source: a matrix, an edge list, a log or an MDP. "model.npz:P" names a part of a file.
        rewards: a file, the name of an array in the model's file, a pandas object, an array, a
            number or "random". Leave it out if the model's file holds the rewards.
        gamma, normalize, episodic: as for `MRP`.
        policy: for an MDP, "uniform" (the default), "logged" for the frequencies in a log, or
            probabilities or actions given like rewards.
        target_policy: makes the model off-policy: runs follow `policy`, and values are this
            policy's. It takes the same forms. An edge list may have a column `ratio` instead.
        restart: where episodes begin: a state, or a law given like rewards.
        columns: the column that plays each role, as {"from": "s", "to": "sp"} or "from=s,to=sp".
        layout: the order of the axes: "to,from" for a transposed matrix, or "action,from,to".
        first_action: 0 or 1, the number that a policy or rewards give the first action.

    >>> import pandas as pd
    >>> log = pd.DataFrame({"state": [*"abb"], "next_state": [*"bba"], "reward": [0, 1, 5]})
    >>> mrp = read_mrp(log, gamma=0.9)
    >>> print(mrp.mean_reward, mrp.reading)
    [0. 3.] log with from=state, to=next_state, reward=reward
    """
    chain, reading = read_chain(
        source,
        rewards,
        normalize=normalize,
        episodic=episodic,
        restart=restart,
        policy=policy,
        target_policy=target_policy,
        columns=columns,
        layout=layout,
        first_action=first_action,
    )
    return MRP.of_chain(chain, gamma, reading)


def read_features(source: Source, mrp: MRP, *, model: FilePath | None = None) -> Matrix:
    """The features in a file or a DataFrame, with rows in the order of `mrp.labels`.

    They come as an (n, d) array or sparse matrix, or as a (count, n, d) stack.

    Args:
        source: a table or an array. "model.npz:phi" names a part of a file.
        mrp: the model. Rows that have labels are matched to its states by them.
        model: the model's file, if `source` is only the name of an array or a sheet in it.

    >>> import pandas as pd
    >>> mrp = MRP([[0.2, 0.8], [0.4, 0.6]], 0, gamma=0.5, labels=["sun", "rain"])
    >>> read_features(pd.DataFrame({"wet": [0.9, 0.1]}, index=["rain", "sun"]), mrp).T
    array([[0.1, 0.9]])
    """
    return _beside(mrp, model).features(source)


def read_vector(
    source: Source | StateOrLaw, mrp: MRP, *, model: FilePath | None = None, argument: str = "start"
) -> StateOrLaw:
    """A law over the states from a file or a Series, as an (n,) array in the order of `mrp.labels`.

    Labelled input may leave out states of probability 0. A state's label or index is returned as
    it is. `source` may be the bare name of an array in the file `model`.
    """
    return _beside(mrp, model).law(source, argument)


def _beside(mrp: MRP, model: FilePath | None) -> PerState:
    """The reader of the files that go with a model, which are taken to share its decimal mark."""
    commas = mrp.reading is not None and mrp.reading.decimal_comma
    return PerState(mrp.labels, model, decimal_comma=commas)


def read_policies(
    sources: Mapping[str, Source], mrp: MRP, first_action: int | None
) -> dict[str, Policy]:
    """`policy` and `target_policy`, by name, for a model that has no file of its own."""
    matlab = any(map(files.is_matlab, sources.values()))
    inputs = PerState(mrp.labels, None, mrp.actions or (), first_action=first_action, matlab=matlab)
    one_of_two = "target_policy" in sources
    return {name: read_policy(source, inputs, name, one_of_two) for name, source in sources.items()}
