"""A user's own code, whether a step, a schedule or an Optax optimiser: traced, and checked."""
