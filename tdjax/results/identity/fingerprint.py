"""A few numbers that tell large values apart, and that rounding between machines barely moves."""

import hashlib

import numpy as np

SUMS = 16
TOLERANCE = 1e-6  # Two machines may differ this much in an eigenvalue, or in a float32 constant.
GOLDEN = (1 + 5**0.5) / 2  # Its multiples, mod 1, never repeat.


def fingerprint(value: object, tolerance: float = TOLERANCE) -> np.ndarray:
    """A hash of all that is discrete in `value`, then weighted sums of its floats' logarithms.

    Logarithms make a relative change count the same in a tiny float as in a huge one. A change
    above `tolerance` is no longer a `match`.
    """
    digest, floats = hashlib.sha256(), [np.zeros(0)]

    def add(part: object) -> None:
        if isinstance(part, list | tuple):
            digest.update(b"[")
            for each in part:
                add(each)
            digest.update(b"]")
        elif isinstance(part, np.ndarray | float):
            array = np.asarray(part)
            if array.dtype.kind == "f":
                ordinary = np.isfinite(array) & (array != 0)
                floats.append(array[ordinary].astype(float))
                # Signs, zeros, infinities and NaNs are hashed, each as a small integer.
                signs = np.where(ordinary, np.sign(array), array)
                array = np.nan_to_num(signs, nan=2, posinf=3, neginf=-3)
            digest.update(repr(array.shape).encode() + array.astype(np.int64).tobytes())
        else:
            digest.update(f"{part!r},".encode())

    add(value)
    logs = np.log(np.abs(np.concatenate(floats))) * (TOLERANCE / tolerance)
    sums = np.bincount(np.arange(len(logs)) % SUMS, logs * _weights(len(logs)), SUMS)
    return np.array([int.from_bytes(digest.digest()[:6]), *sums], float)


def combined(prints: list[np.ndarray]) -> np.ndarray:
    """One fingerprint for a list of them."""
    stack = np.array(prints)
    digest = fingerprint(stack[:, 0].astype(np.int64))[0]
    return np.array([digest, *_weights(len(stack)) @ stack[:, 1:]])


def match(a: np.ndarray | None, b: np.ndarray | None) -> bool:
    """None stands for a value that is not known, and matches nothing.

    >>> match(fingerprint([0.1 + 0.2, "a"]), fingerprint([0.3, "a"]))
    True
    """
    return a is not None and b is not None and np.allclose(a, b, rtol=0, atol=TOLERANCE)


def _weights(count: int) -> np.ndarray:
    """All different, so that order counts, and between ½ and 1."""
    return 1 - np.arange(count) * GOLDEN % 1 / 2
