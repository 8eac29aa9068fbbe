"""Making populations of tilted and split runs with the true update."""
