"""Ranking runs by where they are heading, and resampling them by rank."""
