"""The exact mean and covariance of an affine method's output, with no Monte Carlo error."""

from tdjax.studies.moments.exact import moments

__all__ = ["moments"]
