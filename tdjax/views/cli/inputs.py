"""From the words on a command line to a problem and its methods."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import tdjax
from tdjax.problem.errors import InputError
from tdjax.views.cli.options import numbers
from tdjax.views.cli.output import printable
from tdjax.views.cli.specs import named_method, named_theta0

FILE_GAMMA = 0.9
READING = ("rewards", "normalize", "episodic", "restart", "columns", "layout", "first_action")


class Problem(NamedTuple):
    model: str
    mrps: list[Any]  # one for each discount, or a family's sweep
    phi: Any
    usual_theta0: Any
    has_own_features: bool  # rather than a built-in's usual ones

    @property
    def mrp(self) -> Any:
        """As `simulate` takes it: a list only if it is a sweep."""
        return self.mrps if len(self.mrps) > 1 else self.mrps[0]

    def require_single(self, command: str) -> None:
        if len(self.mrps) > 1 or isinstance(self.phi, list) or getattr(self.phi, "ndim", 2) == 3:
            raise InputError(
                f"{command} takes one discount and one feature matrix. Sweep with `tdjax run`."
            )

    def theta0(self, theta0: str | None) -> Any:
        return named_theta0(theta0) or self.usual_theta0

    def suited_to(self, methods: Any) -> "Problem":
        """Without the usual features and their θ_0, if a method takes none."""
        methods = methods if isinstance(methods, list) else [methods]
        if not (without := [each.name for each in methods if not each.takes_features]):
            return self
        if self.has_own_features:
            raise InputError(f"features: {without[0]} takes none. Leave out --features.")
        return self._replace(phi=None, usual_theta0=None)

    def start(self, start: str) -> Any:
        from tdjax.problem.read import read_vector

        return (
            start if start == "stationary" else read_vector(start, self.mrps[0], model=self.model)
        )


def load_problem(given: Mapping[str, Any]) -> Problem:
    """From a command's options, by name. It says how a file was read, unless JSON is to."""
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


def _noise(given: Mapping[str, Any]) -> Any:
    from tdjax.problem.model.noise import checked_noise

    if given["noise"] is None and given["noise_df"] is not None:
        raise InputError("noise_df: it shapes the noise, and there is none. Pass --noise as well.")
    return checked_noise(given["noise"] or 0, given["noise_df"], ("noise", "noise_df"))


def load_method(
    problem: Problem, specs: list[str] | None, c: list[str] | None, tau: float | None
) -> Any:
    """The methods named; or the paper's at each `c`, which are 1 and 1/τ unless given."""
    methods = [named_method(spec, tau) for spec in specs or []]
    if c or not methods:
        values = numbers("c", c) or sorted({1.0, 1 / (tau or problem.mrps[0].tau_mix)})
        methods.insert(0, tdjax.methods.single_stepsize(values, tau=tau))
    return methods if specs else methods[0]
