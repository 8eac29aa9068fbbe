"""Reading models, rewards, policies and features from files and DataFrames.

    files ─┬─ binary ──────────────────── arrays      a matrix or an MDP as an array
           ├─ documents ─┐          ┌──── matrices    a column for each next state
           └─ text ──────┴─ sheet ──┼──── edges       a row for each move, with `logs`
                                    └──── tables      a row for each state

A column's role comes from its name or from the user (`roles`), or from a shape that has one
reading (`shapes`); anything else is refused. Every model becomes `Transitions`, to which `model`
adds the `rewards` and what `per_state` reads. `cells` and `labels` serve them all.
"""
