"""Small pieces of JAX that steps are written with. They know nothing of TD."""
