"""Reading models, rewards, policies and features from files and DataFrames.

    files ─┬─ binary ────────────────── matrices   arrays, and tables with a column per state
           ├─ documents ─┐          ┌── matrices
           └─ text ──────┴─ sheet ──┼── edges      edge lists, logs and sequences
                                    └── tables     a row per state

A column's role comes from its name or from the user (`roles`), or from a shape that has one
reading (`shapes`). Anything else is refused. `model` and `per_state` put the parts together.
"""

from tdjax.problem.readers.model import read_mrp
from tdjax.problem.readers.per_state import read_features, read_vector

__all__ = ["read_features", "read_mrp", "read_vector"]
