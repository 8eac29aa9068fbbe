"""Checking the keywords of `rollout`: their names and shapes, and their values unless traced."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import Array
from scipy import sparse

from tdjax.engine import AnyArray
from tdjax.engine.keywords.replaceable import Replaceable
from tdjax.methods.inputs.arguments import CHECKS, number
from tdjax.problem.arrays import is_pandas, real_array
from tdjax.problem.errors import InputError
from tdjax.problem.start import checked_theta0, mean_and_scale


def checked_keywords(
    keywords: dict[str, Any],
    replaceable: Sequence[Replaceable],
    matrices: int,
    dim: int,
    dtype: npt.DTypeLike,
) -> dict[str, Any]:
    """The keywords as arrays. θ_0 becomes its mean and scale; those and φ have a matrix axis."""
    checked: dict[str, Any] = {}
    for name, value in keywords.items():
        for each in replaceable:
            if reason := dict(each.refusals).get(name):
                raise InputError(f"{name}: {each.method} {reason}.")
        if name == "theta0":
            checked[name] = _start(value, matrices, dim)
        elif name == "features":
            states, *others = sorted(
                {len(each.equations.pi) for each in replaceable if each.equations}
            )
            if others:
                raise InputError(
                    f"features: the plan has models of {states} and of {others[0]} states, so no "
                    "one array fits them. Prepare each size apart."
                )
            checked[name] = _features(value, (matrices, states, dim))
        else:
            checked[name] = _number(name, value, replaceable)
    return jax.tree.map(lambda x: x.astype(dtype), checked)


def keyword_names(replaceable: Sequence[Replaceable]) -> list[str]:
    """The keywords that the plan accepts."""
    names = [
        "theta0",
        "features",
        *(name for each in replaceable for name in each.recipe.arguments),
    ]
    refused = {name for each in replaceable for name, _ in each.refusals}
    return [name for name in dict.fromkeys(names) if name not in refused]


def is_traced(value: object) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


def _traced_array(name: str, value: Any) -> Array:
    array = jnp.asarray(value)
    if array.dtype == bool or jnp.iscomplexobj(array):
        raise InputError(f"{name}: found an array of {array.dtype}. Pass real numbers.")
    return array


def _start(value: Any, matrices: int, dim: int) -> tuple[AnyArray, AnyArray | None]:
    if is_traced(value):
        theta = _traced_array("theta0", value)
        checked_theta0(np.zeros(theta.shape), matrices, dim)  # for its check of the shape
        return jnp.broadcast_to(theta, (matrices, dim)), None
    mean, scale = np.stack([mean_and_scale(value, k, matrices, dim) for k in range(matrices)], 1)
    return mean, scale if scale.any() else None


def _features(value: Any, shape: tuple[int, int, int]) -> AnyArray:
    if sparse.issparse(value) or is_pandas(value):
        raise InputError(
            f"features: found a {type(value).__name__}. Pass a dense array whose rows are in the "
            "order of the states, or call prepare again with these."
        )
    traced = is_traced(value)
    phi = _traced_array("features", value) if traced else real_array(value, "features")
    wanted = shape if shape[0] > 1 else shape[1:]
    if phi.shape not in (shape, wanted) and (1, *phi.shape, 1) != shape:
        raise InputError(
            f"features: found shape {phi.shape}, and the plan's have {wanted}. Keep that shape, or "
            "call prepare again."
        )
    if not traced and not np.isfinite(phi).all():
        raise InputError("features: found NaN or infinity. Give finite numbers.")
    return phi.reshape(shape)


def _number(name: str, value: Any, replaceable: Sequence[Replaceable]) -> AnyArray:
    takers = [each for each in replaceable if name in each.recipe.arguments]
    if not takers:
        raise InputError(
            f"{name}: the plan has no number of this name. Choose from "
            f"{', '.join(keyword_names(replaceable))}, or prepare a method that has it as a number."
        )
    traced = is_traced(value)
    array = _traced_array(name, value) if traced else np.asarray(value)
    for each in takers:
        length = dict(each.sweeps).get(name)
        if array.shape != ((length,) if length else ()):
            raise InputError(
                f"{name}: found shape {array.shape}, and the plan's {each.method} "
                + (
                    f"sweeps {length} values. Pass as many"
                    if length
                    else "has one. Pass one number"
                )
                + ", or call prepare again."
            )
        for item in () if traced else array.ravel().tolist():
            _check(name, item, each)
    return array


def _check(name: str, value: Any, replaceable: Replaceable) -> None:
    """Check one value, as the method's constructor would."""
    is_ours = not replaceable.own or name in ("stepsize", "radius")
    is_td_lambda = (
        name == "lam"
        and name in replaceable.movers
        and replaceable.equations
        and replaceable.equations.bellman
    )
    if value is not None and name in CHECKS and (is_ours or is_td_lambda):
        CHECKS[name](name, value)
    else:
        number(name, value, "a finite number", np.isfinite, sweep=False)
    if name == "lam" and value == 1 and replaceable.equations and replaceable.equations.centred:
        raise InputError("lam: found 1. Average-reward TD never clears its trace. Pass less.")
