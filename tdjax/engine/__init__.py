"""The engine: from a checked experiment to each run's statistics. Read in this order:

experiment.py   the arguments of `simulate`, checked once (with `checking/`)
partition.py    the experiment cut into jobs (`job.py`), each with its stops (`timeline/`)
definition.py   one run of a job, in plain JAX (with `sampling/` and `statistics.py`)
advance.py      one device call, by the kernel or by `scan.py`
dispatch.py     many calls, for `simulate` (with `scheduling/`)
rollout.py      one call inside the user's own program (with `keywords/` and `derivatives/`)
"""

from typing import TypeAlias

import jax
import numpy as np

# A part of a job: NumPy's array where the host builds it, and JAX's where a device reads it.
AnyArray: TypeAlias = jax.Array | np.ndarray
