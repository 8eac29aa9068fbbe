"""Reading chains, rewards, policies and features from files, DataFrames and Gymnasium (`gym`).

    files ─┬─ binary ──────────────────── arrays      a matrix or an MDP as an array
           ├─ documents ─┐          ┌──── matrices    a column for each next state
           └─ text ──────┴─ sheet ──┼──── edges       a row for each move, with `logs`
                                    └──── tables      a row for each state

A column's role comes from its name or from the user (`roles`), or from a shape that has one
reading (`shapes`); anything else is refused. Every model becomes `Transitions`, to which `model`
adds the `rewards`, the `policies` and what `per_state` reads. `cells` and `labels` serve them all.

Throughout, `j` is a column's position, `roles` maps columns to their roles, `at` maps roles to
their columns, and `said` holds the roles that the user gave.
"""
