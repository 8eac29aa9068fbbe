"""A model as a checked list of outcomes, made from a matrix, an edge list or an MDP."""
