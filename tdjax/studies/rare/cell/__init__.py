"""One method on one problem: its edges, gains and statistic, and the engine's step for it."""
