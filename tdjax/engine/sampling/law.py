"""Finite laws on a device: an alias table, laid out so that a draw is one lookup."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tdjax.engine import AnyArray
from tdjax.engine.sampling import alias
from tdjax.engine.sampling.bits import Stream, Words
from tdjax.methods.numerics.indexing import row

FIRST = np.uint32(0)


class Choice(NamedTuple):
    """A bucket of an alias table, and which of its two slots was drawn."""

    bucket: Array
    second: Array

    def of(self, pairs: AnyArray) -> Array:
        """The drawn slot's entry in a (buckets, 2) array. Both are loaded, so as not to wait."""
        pair = row(pairs, self.bucket)
        return jnp.where(self.second, pair[1], pair[0])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Law:
    """Rows of distributions over states, or over actions."""

    rows: AnyArray  # as in AliasTable
    buckets: AnyArray  # (buckets, 4): two slots' states, and the threshold's high and low word
    fine: bool = field(metadata={"static": True})

    @classmethod
    def of(cls, table: alias.AliasTable, states: np.ndarray) -> Self:
        """`states` lists the state that each slot of the table stands for."""
        low = 0 * table.threshold if table.fine is None else table.fine
        buckets = np.c_[states.reshape(-1, 2).astype(np.uint32), table.threshold, low]
        return cls(table.rows, buckets, table.fine is not None)

    @classmethod
    def of_vector(cls, law: np.ndarray) -> Self:
        (support,) = np.nonzero(law)
        table, outcome = alias.alias_table(np.zeros_like(support), law[support])
        return cls.of(table, support[outcome])

    def streams(self, stream: Stream) -> list[int]:
        """The streams that a draw reads: `stream`, and the next one if the table is fine."""
        return [stream + extra for extra in range(1 + self.fine)]

    def draw(self, words: Words, stream: Stream, state: Any = FIRST) -> tuple[Array, Choice]:
        """A draw from the row of `state`, and the slot that it came from."""
        bucket = alias.bucket(self.rows, state, word := words(stream))
        first, second, *threshold = row(self.buckets, bucket)
        below = alias.is_below([word, *map(words, self.streams(stream)[1:])], threshold)
        return jnp.where(below, second, first), Choice(bucket, below)
