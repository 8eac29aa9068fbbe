"""Independent noise on a model's rewards."""

import math
from typing import NamedTuple

from tdjax.problem.errors import InputError
from tdjax.problem.parameters import as_float

MAX_SCALE = 1e150  # whose square is still a float


class Noise(NamedTuple):
    """`scale` times a standard normal, or times Student's t with `df` degrees of freedom."""

    scale: float
    df: float | None = None

    @property
    def variance(self) -> float:
        """scale² for a normal, and scale²·df/(df − 2) for a t; infinite if df ≤ 2."""
        if self.df is None:
            return self.scale**2
        return self.scale**2 * self.df / (self.df - 2) if self.df > 2 else math.inf

    def __str__(self) -> str:
        law = "normal" if self.df is None else f"t({self.df:g})"
        return f"{self.scale:g} × {law}"


def checked_noise(
    scale: float, df: float | None, names: tuple[str, str] = ("scale", "df")
) -> Noise | None:
    """None for a scale of 0. `names` are what messages call the two."""
    if not 0 <= as_float(scale) <= MAX_SCALE:
        raise InputError(
            f"{names[0]}: found {scale!r}. It must be one number from 0 to {MAX_SCALE:g}."
        )
    if df is not None and not 1 < as_float(df) < math.inf:
        raise InputError(
            f"{names[1]}: found {df!r}. Student's t has a mean only with more than 1 degree of "
            "freedom. Give a finite number above 1, or leave it out for normal noise."
        )
    return Noise(float(scale), None if df is None else float(df)) if scale else None
