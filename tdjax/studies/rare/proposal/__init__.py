"""The laws that runs are drawn from in place of P, with their likelihoods."""
