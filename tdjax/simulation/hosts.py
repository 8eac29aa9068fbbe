"""What the hosts of one job must agree on."""

import jax
import numpy as np
from jax.experimental import multihost_utils

from tdjax.problem.errors import InputError
from tdjax.results.identity.fingerprint import fingerprint, match
from tdjax.results.origin import Origin


def require_one_experiment(origin: Origin, runs: int) -> None:
    """Refuse hosts that would pool runs of different experiments.

    With fewer runs than devices each host works alone, and may differ. Which runs are left to
    simulate is compared by the engine.
    """
    if jax.process_count() == 1 or runs < jax.device_count():
        return
    _require_same([*origin.fingerprints.items()])
    # Hosts must send equally many numbers, and now they are known to have equally many methods.
    _require_same([(name, fingerprint(None) if x is None else x) for name, x in origin.code])


def meet(point: str) -> None:
    """Wait until every host has come to this point."""
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices(f"tdjax: {point}")


def _require_same(prints: list[tuple[str, np.ndarray]]) -> None:
    mine = np.array([numbers for _, numbers in prints])
    # As bytes, since a device may have no float64.
    by_host = np.array(multihost_utils.process_allgather(mine.view(np.uint8))).view(float)
    differing = {
        name for k, (name, _) in enumerate(prints) if not match(by_host[0, k], by_host[:, k])
    }
    if differing:
        raise InputError(
            f"The hosts differ in their {', '.join(sorted(differing))}. Make the same call on "
            "each, and give anything random a seed."
        )
