"""tdjax through `simulate`, beside Numba and RLax, in float64 on every core.

python -m benchmarks.speed [GROUP ...]
"""

import sys

import numpy as np
from scipy import stats

from benchmarks.baselines import numba_loop, rlax_scan
from benchmarks.jobs import Job
from benchmarks.timing import seconds

GROUPS = {
    "narrow": [Job(16, 4, 4), Job(30, 1, 2), Job(50, 5, 5), Job(200, 7, 3), Job(64, 8)],
    "middle": [Job(100, 10, 6), Job(300, 13, 5), Job(64, 16)],
    "wide": [Job(500, 24, runs=2048), Job(300, 29, runs=2048), Job(1000, 32, runs=2048)],
    "widest": [
        Job(1000, 64, runs=2048),
        Job(400, 100, runs=2048),
        Job(1000, 256, runs=2048),
        Job(700, 300, runs=2048),
    ],
    "sweeps": [Job(50, 5, 5, stepsizes=12, runs=2048), Job(64, 8, stepsizes=16, runs=2048)],
    "stacks": [Job(50, 5, 5, matrices=12, runs=2048), Job(64, 8, matrices=16, runs=2048)],
    "other": [
        Job(64, 8, runs=24, steps=2_000_000),
        Job(64, 8, runs=40_000, steps=1000),
        Job(500, None, model="Taxi-v4", runs=2048),
    ],
}
ROUNDS = 3


def check_agreement(job: Job, answers: dict) -> None:
    """Each draws its own paths, so their laws are compared, at a false-alarm level of 10⁻⁶."""
    samples = job.simulate(record="theta", checkpoints=1).samples.isel(step=-1)
    theta = np.moveaxis(samples.theta.values, -2, 0).reshape(job.runs, len(job.scales), -1)
    sup = samples.sup_norm.values.T.reshape(job.runs, -1)
    for name, (other_theta, other_sup) in answers.items():
        for ours, theirs in [(theta.sum(-1), other_theta.sum(-1)), (sup, other_sup)]:
            if stats.ks_2samp(ours[:, -1], theirs[:, -1]).pvalue < 1e-6:
                raise AssertionError(f"{name} and tdjax disagree on {job.name}")


def measure(job: Job) -> str:
    baselines = {"numba": numba_loop(job)} | ({} if job.is_tabular else {"rlax": rlax_scan(job)})
    job.mrp.stationary, job.stack  # noqa: B018 - inputs are built outside the timing
    first = seconds(job.simulate)
    check_agreement(job, {name: call() for name, call in baselines.items()})
    # Taken in turn, so that a noisy spell falls on all alike. RLax is slow enough to time once.
    calls = job.simulate, lambda: job.simulate(checkpoints=1), baselines["numba"]
    ours, last_only, numba = np.min([[*map(seconds, calls)] for _ in range(ROUNDS)], axis=0)
    rlax = f"{seconds(baselines['rlax']) / ours:.1f}×" if "rlax" in baselines else "–"
    cells = f"{job.updates / ours / 1e6:,.0f}", f"{numba / ours:.2f}×", f"{numba / last_only:.2f}×"
    return f"| {job.name} | {' | '.join(cells)} | {rlax} | {first - ours:.1f} s |"


if __name__ == "__main__":
    print("| Job, runs × steps | M updates/s | Numba | …last step only | RLax | Compiling |")
    print("|---|--:|--:|--:|--:|--:|")
    for group in sys.argv[1:] or GROUPS:
        for job in GROUPS[group]:
            print(measure(job), flush=True)
