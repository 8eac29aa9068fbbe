"""Finding the tilted chains that reach a level at the least cost."""
