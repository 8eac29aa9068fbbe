"""What `Experiment.of` works out from the arguments of a call, and what it refuses."""
