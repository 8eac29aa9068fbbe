"""What all the cells of a grid are asked, and whether two grids were asked the same."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from tdjax.problem.errors import InputError
from tdjax.results.files.netcdf import Foreign
from tdjax.results.identity.rules import holds_own_code, rules_fingerprint
from tdjax.results.origin import Origin

TAIL, LEVEL, CURVE = "rare_tail", "rare_level", "rare_curve"
# These follow from the horizons, which may grow, and from the statistic.
IMPLIED = {"steps", "checkpoints", "record"}


class Terms(NamedTuple):
    """The arguments that `simulate` does not have."""

    function: str  # TAIL, LEVEL or CURVE
    statistic: str
    delta: float | None  # where a curve ends
    relative_error: float | None
    seconds: float | None


@dataclass(frozen=True, eq=False)
class Question:
    origin: Origin  # at one of the horizons
    terms: Terms
    rules: dict[int, list[np.ndarray | None]]  # by horizon, as `Origin.rules`

    @property
    def horizons(self) -> list[int]:
        return sorted(self.rules)

    @property
    def along(self) -> str:
        """What is given: a "level" or a "delta"."""
        return "delta" if self.terms.function == LEVEL else "level"

    def at(self, horizons: Iterable[int]) -> Self:
        """This question with these horizons too. Each method is checked for each of them."""

        def rules(steps: int) -> list[np.ndarray | None]:
            experiment = self.origin.experiment.part(steps=steps, checkpoints=np.array([steps]))
            return [rules_fingerprint(experiment, k) for k in range(len(experiment.methods))]

        more = {steps: rules(steps) for steps in horizons if steps not in self.rules}
        return replace(self, rules=self.rules | more)

    def require_same(self, other: "Question", names: str) -> None:
        """Raise unless the two differ only in their horizons. `names` is for the message."""
        shared = sorted(self.rules.keys() & other.rules.keys())
        mine, theirs = self._compared_at(shared), other._compared_at(shared)
        terms = zip(Terms._fields, self.terms, other.terms, strict=True)
        differences = [name for name in mine.differences(theirs) if name not in IMPLIED]
        if differences := differences + [name for name, a, b in terms if a != b]:
            raise Foreign(f"{names} differ in {', '.join(differences)}.")
        if not mine.vouches_for(theirs):
            raise InputError(
                f"{names} may come from different code: other versions of tdjax or JAX, or a "
                "function of yours that no trace shows. Keep them in separate files; each loads."
            )

    def _compared_at(self, horizons: list[int]) -> Origin:
        """The origin with the methods' fingerprints at these horizons.

        With no horizon in common, a built-in method's arguments say all that it does.
        """
        by_method = zip(self.origin.rules, self.origin.experiment.methods, strict=True)
        own = [rule for rule, method in by_method if holds_own_code(method)]
        rules = [rule for steps in horizons for rule in self.rules[steps]]
        return replace(self.origin, rules=rules or own)
