"""From the words on a command line to a problem and its methods."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import tdjax
from tdjax.problem.errors import InputError
from tdjax.views.cli.options import numbers
from tdjax.views.cli.output import printable
from tdjax.views.cli.specs import named_method, named_theta0

if TYPE_CHECKING:
    from tdjax.engine.arguments import Start, Theta0s
    from tdjax.methods.method import Method
    from tdjax.problem.model.noise import Noise
    from tdjax.problem.mrp import MRP

FILE_GAMMA = 0.9
READING = ("rewards", "normalize", "episodic", "restart", "columns", "layout", "first_action")


class Problem(NamedTuple):
    model: str
    mrps: list[MRP]  # one for each discount, or a family's sweep
    phi: Any  # one matrix or several, as `simulate` takes them
    usual_theta0: Theta0s
    has_own_features: bool  # rather than a built-in's usual ones

    @property
    def mrp(self) -> MRP | list[MRP]:
        """As `simulate` takes it: a list only if it is a sweep."""
        return self.mrps if len(self.mrps) > 1 else self.mrps[0]

    def single(self, command: str) -> MRP:
        """The one model, for a command that refuses a sweep."""
        if len(self.mrps) > 1 or isinstance(self.phi, list) or getattr(self.phi, "ndim", 2) == 3:
            raise InputError(
                f"{command} takes one discount and one feature matrix. Sweep with `tdjax run`."
            )
        return self.mrps[0]

    def theta0(self, theta0: str | None) -> Theta0s:
        return named_theta0(theta0) or self.usual_theta0

    def suited_to(self, methods: Method | list[Method]) -> Problem:
        """The problem without its usual features and their θ_0, if a method takes no features."""
        methods = methods if isinstance(methods, list) else [methods]
        if not (without := [each.name for each in methods if not each.takes_features]):
            return self
        if self.has_own_features:
            raise InputError(f"features: {without[0]} takes none. Leave out --features.")
        return self._replace(phi=None, usual_theta0=None)

    def start(self, start: str) -> Start:
        from tdjax.problem.read import read_vector

        return (
            start if start == "stationary" else read_vector(start, self.mrps[0], model=self.model)
        )


def load_problem(given: Mapping[str, Any]) -> Problem:
    """The problem that a command's options name. Without --json it prints how a file was read."""
    from tdjax.problem import catalogue
    from tdjax.problem.sweeps import Sweep

    model, features, noise = given["model"], given["features"], _noise(given)
    policies = {name: given[name] for name in ("policy", "target_policy")}
    gammas = numbers("gamma", given["gamma"])
    first, others = gammas[0] if gammas else None, gammas[1:]
    reading = {name: given[name] for name in READING}
    phi = theta0 = None
    if not Path(model).is_file() and catalogue.is_builtin_model(model):
        if any(policies.values()):
            policies["first_action"] = reading.pop("first_action")
        if unused := [f"--{name.replace('_', '-')}" for name, value in reading.items() if value]:
            raise InputError(f"{model} is built in and complete. Leave out {' and '.join(unused)}.")
        mrp, phi = catalogue.builtin_model(model, first, **policies)
        theta0 = catalogue.usual_theta0(model, features, mrp)
    else:
        discount = FILE_GAMMA if first is None else first
        mrp = tdjax.read_mrp(model, gamma=discount, **policies, **reading)
        if not given["json"]:
            sizes = f"{mrp.n_states:,} states, {len(mrp.outcomes.source):,} outcomes"
            print(printable(f"Read {model} as {mrp.reading}; {sizes}"), end="\n\n")
    if features is not None:
        if not Path(features).is_file() and catalogue.is_builtin_features(features):
            phi = catalogue.builtin_features(features, mrp)
        else:
            phi = catalogue.for_each(mrp, partial(tdjax.read_features, features, model=model))
    if isinstance(mrp, Sweep) and others:
        raise InputError(f"gamma: {model} is a sweep already. Give one discount.")
    mrps = mrp if isinstance(mrp, Sweep) else [mrp, *map(mrp.with_gamma, others)]
    if noise:
        mrps = [each.with_noise(*noise) for each in mrps]
        mrps = Sweep(mrps, mrp.name, mrp.values or ()) if isinstance(mrp, Sweep) else mrps
    return Problem(model, mrps, phi, theta0, features is not None)


def _noise(given: Mapping[str, Any]) -> Noise | None:
    from tdjax.problem.model.noise import checked_noise

    if given["noise"] is None and given["noise_df"] is not None:
        raise InputError("noise_df: it shapes the noise, and there is none. Pass --noise as well.")
    return checked_noise(given["noise"] or 0, given["noise_df"], ("noise", "noise_df"))


def load_method(
    problem: Problem, specs: list[str] | None, c: list[str] | None, tau: float | None
) -> Method | list[Method]:
    """The methods that --method names, after the paper's if there is a --c; or only the paper's."""
    if not specs:
        return papers_method(problem, c, tau)
    named = [named_method(spec, tau) for spec in specs]
    return [papers_method(problem, c, tau), *named] if c else named


def papers_method(problem: Problem, c: list[str] | None, tau: float | None) -> Method:
    """At each --c, or by default at 1 and 1/τ."""
    values = numbers("c", c) or sorted({1.0, 1 / (tau or problem.mrps[0].tau_mix)})
    return tdjax.methods.single_stepsize(values, tau=tau)
