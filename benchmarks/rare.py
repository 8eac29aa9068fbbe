"""Rare events: coverage on exact cases, agreement with plain runs, and time.

python benchmarks/rare.py coverage [CASE ...] [--repeats 50] [--first-seed 0]
python benchmarks/rare.py agreement [CASE ...] [--runs 10000000]
python benchmarks/rare.py others [--runs 10000000]
python benchmarks/rare.py speed
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import stats

import tdjax
from tdjax import chains, features, methods
from tdjax.studies.rare import rare_level, rare_tail

COMMAND = "tail garnet --c 1 --steps 2000 --delta 1e-9"


def run_of_ones(length):
    """θ is the last hundred coin flips read as a binary fraction, so it needs a run of ones."""
    mrp = tdjax.MRP(np.full((2, 2), 0.5), [[0, 1], [0, 1]], gamma=0)
    streak, exact = np.eye(length)[0], 0
    for _ in range(100):
        streak, exact = np.r_[streak.sum(), streak[:-1]] / 2, exact + streak[-1] / 2
    level = np.nextafter(1 - 2.0**-length, 0)
    return (mrp, np.ones(2), methods.td(0.5), "sup_norm", level), 100, exact


def two_state_mean(distance):
    """θ is the share of a thousand steps spent in state 1, whose law is a recursion on counts."""
    P = np.array([[0.9, 0.1], [0.3, 0.7]])
    law = np.zeros((1001, 2))
    law[0, 0] = 1
    for _ in range(1000):
        law = np.c_[law[:, 0], np.roll(law[:, 1], 1)] @ P
    exact = law[abs(np.arange(1001) / 1000 - 0.25) > distance].sum()
    method = methods.td(lambda t: 1 / (t + 1), average="last")
    return (tdjax.MRP(P, [0, 1], 0), np.ones(2), method, "param_error", distance**2), 1000, exact


EXACT = {
    "ones-20": lambda: run_of_ones(20),
    "ones-35": lambda: run_of_ones(35),
    "mean-4": lambda: two_state_mean(0.1075),
    "mean-6": lambda: two_state_mean(0.1385),
    "mean-9": lambda: two_state_mean(0.1775),
    "mean-12": lambda: two_state_mean(0.2105),
}

# A chain, features, a method and a horizon.
PROBLEMS = {
    "wide": lambda: (
        chains.garnet(40, 4, 0.8, seed=11),
        features.gaussian(40, 10, seed=3),
        methods.td(0.3, average="tail"),
        200,
    ),
    "large": lambda: (
        chains.garnet(100, 5, 0.9, seed=12),
        features.gaussian(100, 6, seed=4),
        methods.single_stepsize(0.1),
        300,
    ),
    "slow": lambda: (
        chains.lazy_ring(20, 0.9),
        features.fourier(20, 3),
        methods.td(0.05, average="uniform"),
        500,
    ),
    "episodic": lambda: (chains.random_walk(5), None, methods.td(0.1, average="last"), 200),
    "thinned": lambda: (
        chains.birth_death(12),
        features.polynomial(12, 3),
        methods.td(0.2, thin=3),
        300,
    ),
}


def other_methods():
    """Each is the arguments of `simulate`, and a statistic."""
    random = np.random.default_rng(7)
    transitions, pay = random.dirichlet(np.full(6, 0.4), (6, 3)), random.normal(size=(6, 3))
    control = tdjax.MRP.from_mdp(transitions, pay, np.full((6, 3), 1 / 3), gamma=0.8)
    garnet, phi = chains.garnet(12, 3, 0.8, seed=5), features.gaussian(12, 3, seed=1)
    stray = {"stray": lambda theta, theta_star: abs(theta - theta_star).max()}
    A, b = np.eye(3) + 0.5 * random.normal(size=(12, 3, 3)), random.normal(size=(12, 3))
    sa = {"mrp": garnet, "phi": None, "method": methods.linear_sa(A, b, 0.05, "tail")}
    q = {"mrp": control.with_noise(1.0), "phi": None, "method": methods.q_learning(0.2, "last")}
    etd = {"mrp": garnet.with_noise(1.0, df=4), "phi": phi, "method": methods.etd(0.02)}
    return {
        "q-learning": (q, "param_error"),
        "linear-sa": (sa | {"theta0": tdjax.normal()}, "param_error"),
        "etd": (etd | {"peaks": stray}, "stray"),
    }


def coverage(arguments):
    print("case      exact        covered  mean/exact      half-width  noted")
    for name in arguments.cases or EXACT:
        question, steps, exact = EXACT[name]()
        seeds = range(arguments.first_seed, arguments.first_seed + arguments.repeats)
        found = [rare_tail(*question, steps=steps, start=0, seed=seed) for seed in seeds]
        estimate, lower, upper = np.transpose([each.to_dataarray() for each in found]) / exact
        print(
            f"{name:9} {exact:.5e}  {((lower <= 1) & (upper >= 1)).sum():3}/{len(found):<3}  "
            f"{estimate.mean():.3f} ± {stats.sem(estimate):.3f}   "
            f"{np.median(upper - lower) / 2:9.1%}  {sum(bool(each.note) for each in found):5}"
        )


def agreement(arguments):
    print("case       statistic  level      rare tail × 10⁴     plain × 10⁴          z  estimator")
    for name in arguments.cases or PROBLEMS:
        *problem, steps = PROBLEMS[name]()
        levels = {
            statistic: float(rare_level(*problem, statistic, 1e-4, steps=steps).estimate)
            for statistic in ("potential", "sup_norm")
        }
        plain = tdjax.simulate(*problem, steps=steps, runs=arguments.runs, checkpoints=1, seed=2)
        for statistic, level in levels.items():
            rare = rare_tail(*problem, statistic, level, steps=steps, seed=1)
            compare(name, level, rare, plain, 1e4)


def others(arguments):
    print("case       statistic  level      rare tail × 10⁵     plain × 10⁵          z  estimator")
    for name, (problem, statistic) in other_methods().items():
        ask = {**problem, "statistic": statistic, "steps": 100}
        level = float(rare_level(**ask, delta=1e-5, relative_error=0.5).estimate)
        plain = tdjax.simulate(**problem, steps=100, runs=arguments.runs, checkpoints=1, seed=2)
        compare(name, level, rare_tail(**ask, level=level, seed=1), plain, 1e5)


def compare(name, level, rare, plain, scale):
    statistic = rare.attrs["statistic"]
    both = [x.to_dataarray().values.ravel() * scale for x in (rare, plain.tail(statistic, level))]
    z = (both[0][0] - both[1][0]) / np.hypot(*((x[2] - x[1]) / 3.92 for x in both))
    how = rare.estimator.item() + ", widened" * bool(rare.note)
    shown = "   ".join("{:.2f} [{:.2f}, {:.2f}]".format(*x) for x in both)
    print(f"{name:10} {statistic:10} {level:<10.4g} {shown}  {z:+.1f}  {how}", flush=True)


def speed(_):
    """A first call, further cells, `seconds`, harder cells, the guide and the command."""

    def timed(name, function, *arguments, **options):
        began, spent = time.perf_counter(), sum(os.times()[:4])
        function(*arguments, **options)
        seconds, spent = time.perf_counter() - began, sum(os.times()[:4]) - spent
        print(f"{name:32} {seconds:6.1f} s {spent:6.1f} s of CPU", flush=True)

    first = {"mrp": chains.garnet(30, 5), "phi": features.gaussian(30, 5), "steps": 2000}
    first |= {"method": methods.single_stepsize(), "statistic": "potential"}
    timed("the first tail, of 1e-9", rare_tail, **first, level=0.0969)
    further = {
        "matrix": {"phi": features.gaussian(30, 5, seed=1)},
        "stepsize": {"method": methods.td(0.05)},
        "horizon": {"steps": 1000},
        "model": {"mrp": chains.garnet(30, 5, seed=1)},
        "size": {"mrp": chains.garnet(12, 3), "phi": features.gaussian(12, 3)},
    }
    for name, change in further.items():
        timed(f"its level for another {name}", rare_level, **first | change, delta=1e-9)
    for seconds in 2, 5:
        timed(f"seconds={seconds}", rare_level, **first, delta=1e-9, seconds=seconds)

    large = chains.garnet(700, 7, 0.95, seed=11), features.gaussian(700, 6, seed=11)
    method = methods.single_stepsize(0.3)
    timed("700 states, 3,000 steps", rare_level, *large, method, "potential", 1e-8, steps=3000)
    small = chains.garnet(10, 3), features.gaussian(10, 3), methods.td(0.05, "last")
    own = {"smooth": lambda x, best: abs(x - best).max()}
    own["few values"] = lambda x, best: 10 * abs(x - best).max() // 1
    for name in own:
        timed(f"own statistic, {name}", rare_level, *small, name, 1e-7, steps=200, statistics=own)

    guide = (Path(__file__).parents[1] / "docs/guide.md").read_text("utf-8")
    script = guide.partition("A table for a paper")[2].partition("```py\n")[2].partition("```")[0]
    with tempfile.TemporaryDirectory() as empty:
        command = [sys.executable, "-c", script]
        timed("the guide's table", subprocess.run, command, check=True, cwd=empty)
    command = [sys.executable, "-m", "tdjax", *COMMAND.split()]
    timed("tdjax tail", subprocess.run, command, check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    studies = {"coverage": coverage, "agreement": agreement, "others": others, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", choices=studies)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--repeats", type=int, default=50)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=10**7)
    arguments = parser.parse_args()
    studies[arguments.study](arguments)
