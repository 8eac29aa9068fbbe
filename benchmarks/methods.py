"""Each kind of method's CPU time over plain TD(0)'s: python -m benchmarks.methods"""

import time
import warnings

import numpy as np
import optax

import tdjax
from benchmarks.jobs import Job
from tdjax import methods

JOBS = {
    "d = 8": Job(states=64, dim=8, runs=2048),
    "d = 64": Job(states=128, dim=64, runs=512),
    "d = 256": Job(states=512, dim=256, runs=128),
    "50, tabular": Job(states=50, dim=None, runs=1024),
    "500, tabular": Job(states=500, dim=None, runs=512),
}
# Each is also the label of its row. A radius of 1 is active on many steps, and the default on few.
CALLS = [
    "td(0.02)",
    "td(0.02, radius=1)",
    "bhandari_fast()",
    "patil_regularised(thin=1)",
    "sun()",
    "td(0.02, lam=0.5)",
    "tdc(0.02)",
    "richardson_romberg(td(0.02))",
    "td(optax.adam(0.01))",
]
ROUNDS, SLOW = 4, 1.0  # A call of over so many seconds is timed once.


def cpu_seconds(job: Job, method: methods.Method) -> float:
    """The least of a few calls, after one that compiles."""
    problem, times = (job.mrp, job.stack[0], method), []
    while len(times) < 2 or (len(times) < ROUNDS and times[-1] < SLOW):
        start = time.process_time()
        tdjax.simulate(*problem, steps=job.steps, runs=job.runs, threads=1)
        times.append(time.process_time() - start)
    return min(times[1:])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| Method | " + " | ".join(JOBS) + " |\n|---|" + "--:|" * len(JOBS))
    plain = None
    for call in CALLS:
        method = eval(call, {"optax": optax, **vars(methods)})
        times = np.array([cpu_seconds(job, method) for job in JOBS.values()])
        if plain is None:
            plain = times
        else:
            print(
                f"| `{call}` | " + " | ".join(f"{x:.1f}" for x in times / plain) + " |", flush=True
            )
