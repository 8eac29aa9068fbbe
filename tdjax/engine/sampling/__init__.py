"""Random bits, and the tables that turn them into states, actions and rewards."""
