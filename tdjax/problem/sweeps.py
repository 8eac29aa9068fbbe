"""Several members of one family, which remember the number that tells them apart."""

import inspect
import zlib
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, ParamSpec, Protocol, Self, TypeVar, overload

import numpy as np

from tdjax.problem.errors import InputError

NOT_SWEPT = {"n_states", "count", "visited"}

Member = TypeVar("Member")
Arguments = ParamSpec("Arguments")


class Sweep(list[Member]):
    """Models or feature matrices, one for each of the `values` of the parameter `name`."""

    def __init__(self, members: Sequence[Member], name: str, values: Sequence[float]):
        super().__init__(members)
        self.name, self._pairs = name, list(zip(members, values, strict=True))

    @property
    def values(self) -> list[float] | None:
        """Each member's value, even after a reordering. None if another member was added."""
        by_member = {id(member): value for member, value in self._pairs}
        values = [x for member in self if (x := by_member.get(id(member))) is not None]
        return values if len(values) == len(self) else None


class Stack(np.ndarray):
    """A sweep as one (count, n, d) array. What is cut or computed from it is a plain array."""

    name, _values, _checksum = "", list[float](), -1

    @classmethod
    def of(cls, members: Sequence[np.ndarray], name: str, values: Sequence[float]) -> Self:
        stack = np.array(members).view(cls)
        stack.name, stack._values, stack._checksum = name, list(values), zlib.crc32(stack.tobytes())
        return stack

    @property
    def values(self) -> list[float] | None:
        """Each matrix's value. None once the array has been changed."""
        return self._values if zlib.crc32(self.tobytes()) == self._checksum else None

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self)[index]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()] if return_scalar else np.asarray(array)


class Sweepable(Protocol[Arguments, Member]):
    """A builder that gives one member for plain numbers, and a sweep if one is a list."""

    @overload
    def __call__(self, *positional: Arguments.args, **keywords: Arguments.kwargs) -> Member: ...
    @overload
    def __call__(self, *positional: object, **keywords: object) -> Sweep[Member]: ...


def sweepable(build: Callable[Arguments, Member]) -> Sweepable[Arguments, Member]:
    """Let `build` take a list in place of one of its numbers, and then give a `Sweep`."""
    signature = inspect.signature(build)
    by_name: Callable[..., Member] = build

    @wraps(build)
    def swept(*positional: object, **keywords: object) -> Any:
        given = signature.bind(*positional, **keywords).arguments
        lists = [name for name, x in given.items() if name not in NOT_SWEPT and _is_list(x)]
        if not lists:
            return by_name(**given)
        name, values = lists[0], list(given[lists[0]])
        if len(lists) > 1 or given.get("count") or not values or any(map(_is_list, values)):
            raise InputError(
                f"{name}: {build.__name__} sweeps one flat list of numbers, with no other list or "
                "count. For a grid, pass a dict that has a label for each member."
            )
        return Sweep([by_name(**given | {name: x}) for x in values], name, values)

    return swept


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0
