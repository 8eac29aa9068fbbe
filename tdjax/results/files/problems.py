"""The chains and features of an experiment as JSON and arrays, and back.

Chains, matrices and vectors lie end to end, so that any sweep takes the same few variables.
"""

from collections.abc import Iterable, Iterator
from itertools import compress, cycle
from typing import TypedDict

import numpy as np
import xarray as xr
from scipy import sparse

from tdjax.engine.experiment import Experiment, Vectors
from tdjax.problem.algebra import Matrix
from tdjax.problem.algebra.blas import one_blas_thread
from tdjax.problem.analysis import Facts, analyze
from tdjax.problem.arrays import read_only
from tdjax.problem.markov.chain import Chain
from tdjax.problem.markov.mixing import Mixing
from tdjax.problem.model.noise import Noise
from tdjax.problem.model.outcomes import Outcomes, without_actions
from tdjax.problem.model.states import States
from tdjax.problem.mrp import MRP
from tdjax.results.files.netcdf import Header
from tdjax.results.intervals import Arrays

ENTRIES = "phi_row", "phi_column", "phi_value"  # of the sparse matrices, one below another


class Problems(TypedDict):
    """The fields of an Experiment that this part of a file gives."""

    facts: list[list[Facts]]
    start_laws: list[np.ndarray]
    theta0: Vectors
    theta0_scale: Vectors | None


def stored(experiment: Experiment) -> tuple[Header, xr.Dataset]:
    chains = {mrp.chain: None for mrp in experiment.mrps}  # A sweep of γ has only one.
    index = {chain: k for k, chain in enumerate(chains)}
    fields = [*Outcomes._fields[:5]]
    fields += ["ratio"] * any(chain.off_policy for chain in chains)
    fields += ["action"] * any(chain.actions is not None for chain in chains)
    arrays: Arrays = {
        name: ("outcome", np.concatenate([getattr(chain.outcomes, name) for chain in chains]))
        for name in fields
    }
    if "action" in fields:
        arrays["merged_probability"] = "merged", np.hstack([c.merged.probability for c in chains])
    by_state = {
        "stationary": [chain.stationary for chain in chains],
        "terminal": [chain.terminal for chain in chains],
        "restart": [0 * c.stationary if c.restart is None else c.restart for c in chains],
    }
    arrays |= {name: ("state", np.hstack(rows)) for name, rows in by_state.items()}
    arrays["start"] = "model_state", np.hstack(experiment.start_laws)
    for name in ("theta0", "theta0_scale"):
        if vectors := getattr(experiment, name):
            arrays[name] = "weight", np.hstack([np.hstack(row) for row in vectors])

    matrices = [phi for row in experiment.matrices for phi in row]
    if dense := [phi.ravel() for phi in matrices if not sparse.issparse(phi)]:
        arrays["phi"] = "dense_entry", np.hstack(dense)
    if sparse_ones := [phi.tocoo() for phi in matrices if sparse.issparse(phi)]:
        first_rows = np.cumsum([0, *(phi.shape[0] for phi in sparse_ones[:-1])])
        entries = [(x.row + k, x.col, x.data) for x, k in zip(sparse_ones, first_rows, strict=True)]
        for name, parts in zip(ENTRIES, zip(*entries, strict=True), strict=True):
            arrays[name] = "entry", np.hstack(parts)
    header = {
        "models": [
            {"chain": index[mrp.chain], "gamma": mrp.gamma, "noise": mrp.noise}
            | {"weights": [*map(len, thetas)]}
            for mrp, thetas in zip(experiment.mrps, experiment.theta0, strict=True)
        ],
        "chains": [_about(chain) for chain in chains],
        "sparse": [*map(sparse.issparse, matrices)],
        "shapes": [phi.shape for phi in matrices],
    }
    return header, xr.Dataset(arrays)


def _about(chain: Chain) -> Header:
    mixing = vars(chain).get("mixing")  # only if some method has asked for it
    return {
        "states": chain.states.count,
        "outcomes": len(chain.outcomes.source),
        "merged": len(chain.merged.source),
        "labels": chain.states.given,
        "actions": chain.actions,
        "mixing": mixing and [float(mixing.tau), int(mixing.t_mix), bool(mixing.tight)],
    }


def upgraded(header: Header, group: xr.Dataset) -> tuple[Header, xr.Dataset]:
    """Format 1 as format 2. There, all models have one size, and share their features and θ₀."""
    states, (count, dim) = group.sizes["state"], group["theta0"].shape
    header = header | {
        "models": [model | {"weights": [dim] * count} for model in header["models"]],
        "chains": [about | {"states": states} for about in header["chains"]],
        "shapes": [(states, dim)] * count,
    }
    return header, group.assign(theta0=group["theta0"].expand_dims(model=len(header["models"])))


def restored(header: Header, group: xr.Dataset) -> Problems:
    """The problems, with π and τ as they were stored. Format 1 has no noise or actions."""
    arrays = {str(name): read_only(x.to_numpy().ravel()) for name, x in group.items()}
    chains, mrps = list(_chains(header["chains"], arrays)), []
    for model in header["models"]:
        noise = Noise(*model["noise"]) if model.get("noise") else None
        mrps.append(MRP.of_chain(chains[model["chain"]], model["gamma"], noise=noise))
    weights = [model["weights"] for model in header["models"]]
    matrices = cycle(_matrices(header, arrays))  # Those that all models share are stored once.
    with one_blas_thread():
        facts = [[analyze(mrp, next(matrices)) for _ in weights[0]] for mrp in mrps]

    def vectors(name: str) -> list[list[np.ndarray]]:
        return [*map(_cut, _cut(arrays[name], map(sum, weights)), weights)]

    return {
        "facts": facts,
        "start_laws": _cut(arrays["start"], (mrp.n_states for mrp in mrps)),
        "theta0": vectors("theta0"),
        "theta0_scale": vectors("theta0_scale") if "theta0_scale" in arrays else None,
    }


def _cut(array: np.ndarray, sizes: Iterable[int]) -> list[np.ndarray]:
    return np.split(array, np.cumsum([*sizes])[:-1])


def _matrices(header: Header, arrays: dict[str, np.ndarray]) -> Iterator[Matrix]:
    first = first_row = 0
    if sparse_ones := [*compress(header["shapes"], header["sparse"])]:
        row, column, value = (arrays[name] for name in ENTRIES)
        size = sum(rows for rows, _ in sparse_ones), max(dim for _, dim in sparse_ones)
        stack = sparse.csr_array((value, (row, column)), shape=size)
    for (rows, dim), is_sparse in zip(header["shapes"], header["sparse"], strict=True):
        if is_sparse:
            yield stack[first_row : (first_row := first_row + rows), :dim]
        else:
            yield arrays["phi"][first : (first := first + rows * dim)].reshape(rows, dim)


def _chains(abouts: list[Header], arrays: dict[str, np.ndarray]) -> Iterator[Chain]:
    first = first_merged = first_state = 0
    for about in abouts:
        span = slice(first, first := first + about["outcomes"])
        optional = {name: arrays[name][span] for name in ("ratio", "action") if name in arrays}
        merged = outcomes = Outcomes.of(
            *(arrays[x][span] for x in Outcomes._fields[:5]), **optional
        )
        if "action" in arrays:
            span = slice(first_merged, first_merged := first_merged + about["merged"])
            merged, _ = without_actions(outcomes)
            merged = merged._replace(probability=arrays["merged_probability"][span])
        span = slice(first_state, first_state := first_state + about["states"])
        states, terminal = States(about["states"], about["labels"]), arrays["terminal"][span]
        restart = arrays["restart"][span] if arrays["restart"][span].any() else None
        chain = Chain(outcomes, states, terminal, restart, about.get("actions"), merged)
        chain.stationary = arrays["stationary"][span]
        if about["mixing"]:
            chain.mixing = Mixing(*about["mixing"])
        yield chain
