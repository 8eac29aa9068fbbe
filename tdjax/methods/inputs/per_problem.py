"""A method's number that differs from one problem to the next, as a tuned one does."""

from collections.abc import Mapping
from dataclasses import dataclass

from tdjax.problem.analysis import Facts
from tdjax.problem.errors import InputError, listing


@dataclass(frozen=True, repr=False)
class PerProblem:
    """A number for each problem. Any keyword that can be swept takes one; `Method.on` picks."""

    numbers: Mapping[str, float]  # by `Facts.digest`

    def on(self, facts: Facts, name: str) -> float:
        if facts.digest not in self.numbers:
            raise InputError(
                f"method: its {name} was tuned for each of {len(self.numbers):,} problems, and "
                f"{facts.mrp!r} with these features is not one of them. Tune it on this one, or "
                f"give {name} one number."
            )
        return self.numbers[facts.digest]

    def __repr__(self) -> str:
        return f"<by problem: {listing([*self.numbers.values()], '{:g}'.format)}>"
