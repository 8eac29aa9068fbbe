"""Everything but the engine's inner loop, on a usual problem and on one ten times its size.

    python -m benchmarks.features [python | cli | garnet]

In Python a cell is the first call in this process, and then a second one. A command is timed as a
whole process. `garnet` times the README's commands at their default sizes, as the median of three.
"""

import compileall
import contextlib
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from statistics import median

import jax
import numpy as np
import pandas as pd

import tdjax
from benchmarks.timing import seconds
from tdjax import methods

SIZES = {"usual": (70, 3000), "ten times": (700, 30_000)}  # states and runs
DIM, STEPS, GAMMA = 6, 3000, 0.95
LONG = 10  # seconds, beside which compiling is negligible, so a call is not repeated


def write_problem(states: int) -> None:
    source, target, probability, reward, *_ = tdjax.chains.garnet(states, 7, seed=11).outcomes
    columns = {"from": source, "to": target, "probability": probability, "reward": reward}
    pd.DataFrame(columns).to_csv("chain.csv", index=False)
    np.save("phi.npy", tdjax.features.gaussian(states, DIM, seed=11))


def python_calls(states: int, runs: int) -> dict:
    def read():
        return tdjax.read_mrp("chain.csv", gamma=GAMMA)

    mrp, phi, method = read(), np.load("phi.npy"), methods.single_stepsize(0.3)
    stack, kept = tdjax.features.gaussian(states, DIM, count=21), {}

    def simulate(phi=phi, method=method, **options):
        return tdjax.simulate(mrp, phi, method, steps=STEPS, runs=runs, **options)

    def plot():
        tdjax.plots.save(kept["first"].plot(), "figure.pdf")

    def mean_potential(c):
        plan = tdjax.prepare(mrp, phi, method, steps=STEPS, checkpoints=1)
        return tdjax.rollout(plan, 0, np.arange(runs // 10), c=c)["potential"].mean()

    value, gradient = jax.jit(mean_potential), jax.jit(jax.grad(mean_potential))
    search = {"steps": STEPS, "runs": runs}
    return {
        "read_mrp": read,
        "analyze, with τ": lambda: (facts := tdjax.analyze(mrp, phi)).theta_star + facts.tau_mix,
        "certify": lambda: tdjax.certify(mrp, phi).as_dict(),
        "moments": lambda: tdjax.moments(mrp, phi, method, steps=STEPS),
        "asymptotics": lambda: tdjax.asymptotics(mrp, phi, method).quantile("potential", 0.99),
        "simulate": lambda: kept.update(first=simulate()),
        "… the next runs": lambda: kept.update(second=simulate(first_run=runs)),
        "… 21 feature matrices": lambda: simulate(stack, checkpoints=10),
        "… all 14 methods": lambda: simulate(method=methods.published(), checkpoints=10),
        "… with proof terms": lambda: simulate(record="proof"),
        "rollout, a tenth of the runs": lambda: value(0.3).item(),
        "… its gradient in c": lambda: gradient(0.3).item(),
        "tune": lambda: tdjax.tune(mrp, phi, methods.td, q=0.99, **search).result,
        "compare": lambda: tdjax.compare(mrp, phi, **search).guarantees,
        "least_c": lambda: tdjax.least_c(mrp, phi, steps=STEPS),
        "quantile": lambda: kept["first"].quantile("potential", [0.5, 0.99]),
        "band": lambda: kept["first"].band(),
        "replay": lambda: kept["first"].replay(5),
        "save": lambda: [result.save(f"{name}.nc") for name, result in kept.items()],
        "merge": lambda: tdjax.merge(["first.nc", "second.nc"]),
        "plot": plot,
        "table": lambda: tdjax.table(
            kept["first"].quantile("potential", [0.5, 0.99]), format="tex"
        ),
        "rare_level, 10⁻⁸": lambda: tdjax.rare_level(
            mrp, phi, method, "potential", 1e-8, steps=STEPS
        ),
    }


def commands(runs: int) -> dict[str, str]:
    problem = f"chain.csv --features phi.npy --gamma {GAMMA}"
    job = f"{problem} --c 0.3 --steps {STEPS}"
    return {
        "--help": "--help",
        "inspect": f"inspect {problem}",
        "run": f"run {job} --runs {runs} --out first.nc",
        "run --first-run": f"run {job} --runs {runs} --first-run {runs} --out second.nc",
        "merge": "merge first.nc second.nc --out both.nc",
        "plot": "plot both.nc --out figure.pdf",
        "compare": f"compare {job} --runs {runs}",
        "tail": f"tail {job} --delta 1e-8",
    }


def first_and_second(call) -> str:
    first = seconds(call)
    return f"{first:.2f}" if first > LONG else f"{first:.2f} / {seconds(call):.3f}"


def whole_process(line: str) -> float:
    command = [sys.executable, "-m", "tdjax", *line.split()]
    return seconds(lambda: subprocess.run(command, check=True, capture_output=True))


def timings(interface: str, states: int, runs: int) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_problem(states)
        if interface == "python":
            return {name: first_and_second(x) for name, x in python_calls(states, runs).items()}
        return {f"`tdjax {name}`": f"{whole_process(x):.2f}" for name, x in commands(runs).items()}


def garnet_timings() -> dict[str, str]:
    lines = "run garnet", "compare garnet"
    return {f"`tdjax {x}`": f"{median(map(whole_process, [x] * 3)):.2f}" for x in lines}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    compileall.compile_dir(Path(tdjax.__file__).parent, quiet=1)  # as installing it does
    for part in sys.argv[1:] or ["python", "cli", "garnet"]:
        if part == "garnet":
            columns = {"whole process": garnet_timings()}
        else:
            columns = {name: timings(part, *size) for name, size in SIZES.items()}
        print("\n| Seconds |", " | ".join(columns), "|\n|---|" + "--:|" * len(columns))
        for name in next(iter(columns.values())):
            print("|", " | ".join([name, *(x[name] for x in columns.values())]), "|", flush=True)
