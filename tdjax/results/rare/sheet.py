"""A grid's answers so far, and the Dataset that users get of them."""

import math
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple, Self

import numpy as np
import numpy.typing as npt
import xarray as xr

from tdjax.results.intervals import LIMITS
from tdjax.results.labels import other_labels
from tdjax.results.rare.monotone import Estimate, falling
from tdjax.results.rare.question import LEVEL, Question

CONFIDENCE = 0.95
MISSING = Estimate(math.nan, math.nan, math.nan, "", "not estimated yet", False)
PADDING = MISSING._replace(note="")  # past the end of a curve that is shorter than another


class Cell(NamedTuple):
    steps: int
    place: tuple[int, ...]  # the positions of its model, feature matrix and variant


@dataclass(frozen=True, eq=False)
class Sheet:
    question: Question
    given: list[float]  # the levels or δs; none for curves, which choose their own
    lone: frozenset[str]  # what was given as one value, and so makes no dimension
    answers: dict[Cell, dict[float, Estimate]] = field(default_factory=dict)  # before `falling`

    @property
    def cells(self) -> list[Cell]:
        places = np.ndindex(self.question.origin.experiment.grid)
        return [Cell(*each) for each in product(self.question.horizons, places)]

    def at(self, horizons: list[int]) -> Self:
        return replace(self, question=self.question.at(horizons))

    def lacking(self, cell: Cell) -> list[float]:
        return sorted({*self.given} - self.answers.get(cell, {}).keys())

    def is_done(self, cell: Cell) -> bool:
        return cell in self.answers and not self.lacking(cell)

    def with_answers(self, more: dict[Cell, dict[float, Estimate]]) -> Self:
        """With `more` added. An earlier answer stands: choosing by value would bias the result."""
        answers = dict(self.answers)
        for cell, found in more.items():
            if cell not in answers or self.given:
                answers[cell] = found | answers.get(cell, {})
        return replace(self, answers=answers)

    def joined(self, other: "Sheet", names: str) -> Self:
        """With all that either was asked or has answered. `names` says which two they are."""
        self.question.require_same(other.question, names)
        question = replace(self.question, rules=other.question.rules | self.question.rules)
        given = self.given + [x for x in other.given if x not in self.given]
        both = replace(self, question=question, given=given, lone=self.lone & other.lone)
        return both.with_answers(other.answers)

    def dataset(self) -> xr.Dataset:
        """The answers by level or δ, and then by the dimensions of `simulate`'s estimates."""
        question, experiment = self.question, self.question.origin.experiment
        rows = [self._row(cell) for cell in self.cells]
        length = max(map(len, rows))
        points = [x for row in rows for x in row + [(math.nan, PADDING)] * (length - len(row))]
        given, found = zip(*points, strict=True)

        is_single = len(rows) == 1 and self.lone >= {"step", *experiment.axes}
        along = question.along if self.given or is_single else "point"  # Curves differ in levels.

        def variable(values: npt.ArrayLike) -> xr.Variable:
            by_cell = np.reshape(values, (-1, *experiment.shape, length))
            return xr.Variable((along, *experiment.axes, "step"), by_cell.swapaxes(0, -1))

        columns = dict(zip(Estimate._fields, map(variable, zip(*found, strict=True)), strict=True))
        own: dict[str, object] = {question.along: np.array(given[:length])}
        if along == "point":
            own = {"point": np.arange(length), "level": variable(given)}
        labels = {**experiment.axes, "step": question.horizons, **other_labels(experiment)}
        dataset = xr.Dataset(
            {name: columns.pop(name) for name in LIMITS},
            own | labels | columns,
            {"statistic": question.terms.statistic, "confidence": CONFIDENCE},
        )
        return dataset.squeeze([name for name in self.lone if dataset.sizes[name] == 1])

    def _row(self, cell: Cell) -> list[tuple[float, Estimate]]:
        """One cell's answer for each level or δ, made monotone."""
        found, (function, statistic, *_) = self.answers.get(cell, {}), self.question.terms
        given = self.given or sorted(found) or [math.nan]
        is_signed = function == LEVEL and statistic in self.question.origin.experiment.own.names
        known = sorted(found.keys() & given)
        ordered = falling([found[x] for x in known], -math.inf if is_signed else 0)
        found = dict(zip(known, ordered, strict=True))
        return [(x, found.get(x, MISSING)) for x in given]
