"""Methods hold closures, which only cloudpickle can write. This lets plain pickle send them."""

import pickle
from collections.abc import Callable
from io import BytesIO

import cloudpickle


class HoldsClosures:
    def __reduce_ex__(self, _: object) -> tuple[Callable[[bytes], object], tuple[bytes]]:
        return pickle.loads, (pickled(self),)


def pickled(value: object) -> bytes:
    """All of `value` in one piece, so that what its methods share is written once."""
    _Pickler(buffer := BytesIO()).dump(value)
    return buffer.getvalue()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: object) -> object:
        if isinstance(value, HoldsClosures):
            return object.__reduce_ex__(value, pickle.HIGHEST_PROTOCOL)
        return super().reducer_override(value)
