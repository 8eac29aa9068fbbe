"""The engine: random bits, the sampler, the scan, and its dispatch over cores."""

from typing import TypeAlias

import jax
import numpy as np

# A part of a job: NumPy's array where the host builds it, and JAX's where a device reads it.
AnyArray: TypeAlias = jax.Array | np.ndarray
