"""One run's state. A learner wraps any step in the average, Optax, thinning and projection."""
