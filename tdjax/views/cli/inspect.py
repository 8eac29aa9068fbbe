"""`tdjax inspect`."""

import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import typer

import tdjax
from tdjax.problem.errors import InputError
from tdjax.views.cli import limit, output
from tdjax.views.cli import options as o
from tdjax.views.cli.inputs import load_problem
from tdjax.views.cli.specs import named_method
from tdjax.views.cli.table import TableFile

NAMES = {
    "states": "states",
    "outcomes": "outcomes",
    "gamma": "γ",
    "episodic": "episodic",
    "off_policy": "off-policy",
    "noise": "noise on rewards",
    "actions": "actions",
    "closed_classes": "closed classes",
    "transient": "transient states",
    "period": "period",
    "r_inf": "r∞, the largest |reward|",
    "stationary": "π, the stationary law",
    "tau_mix": "τ, the paper's mixing time",
    "tau_is": "τ is",
    "t_mix": "t_mix(1/4), the usual one",
    "dim": "features",
    "dependent": "linearly dependent",
    "phi_inf": "φ∞, the largest ‖φ(s)‖",
    "omega": "ω, the curvature",
    "theta_star": "θ*, the fixed point",
    "theta_star_norm": "‖θ*‖",
    "value": "V, the true values",
    "approximation_error": "‖Φθ* − V‖²_D",
    "td_cautions": "TD(0)",
    "left_out": "errors with no meaning",
}


def inspect(
    context: typer.Context,
    model: o.Model,
    rewards: o.Rewards = None,
    features: o.Features = None,
    gamma: o.Gamma = None,
    policy: o.Policy = None,
    target_policy: o.TargetPolicy = None,
    noise: o.Noise = None,
    noise_df: o.NoiseDf = None,
    normalize: o.Normalize = False,
    episodic: o.Episodic = False,
    restart: o.Restart = None,
    columns: o.Columns = None,
    layout: o.Layout = None,
    first_action: o.FirstAction = None,
    tau: o.Tau = None,
    c: Annotated[
        float | None, o.option("The c to certify; twice c_min by default.", "--c", metavar="X")
    ] = None,
    delta: Annotated[float, o.option("The chance that a bound fails.", metavar="X")] = 0.05,
    theta0: o.Theta0 = None,
    method: o.Method = None,
    sampling: o.Sampling = "markov",
    steps: Annotated[int | None, o.whole("The horizon, for a method that is tuned to one.")] = None,
    table: o.Table = None,
    overwrite: o.Overwrite = False,
    json: o.Json = False,
) -> None:
    """Solve a problem exactly: its classes, π, mixing times, θ* and ω, and the theorem's bounds.

    It also shows the limit of TD(0), or of each --method.
    """
    from tdjax.problem.readers.rewards import MissingRewards

    table_file = TableFile.of(context.params)
    try:
        problem, paid = load_problem(context.params), True
    except MissingRewards:
        problem, paid = load_problem(context.params | {"rewards": "0"}), False
    problem.require_single("inspect")
    methods = [named_method(spec, tau) for spec in method or []]

    report = Report(problem.mrp)
    if report.add(lambda: {"stationary": problem.mrp.stationary}):
        facts = tdjax.analyze(problem.mrp, problem.phi, tau=tau)
        report.add(lambda: _mixing(facts))
        report.add(lambda: {"dim": facts.dim, "phi_inf": facts.phi_inf})
        if not facts.why_no_omega:
            report.add(lambda: {"omega": facts.omega})
        if facts.dependent.size:
            report.add(lambda: {"dependent": facts.dependent.tolist()})
        if paid:
            report.add(lambda: _solution(facts))
        report.add(lambda: _flaws_of_td(facts))
        if paid:
            given: dict[str, Any] = {"theta0": problem.theta0(theta0), "tau": tau}
            certify = partial(tdjax.certify, problem.mrp, problem.phi, c, delta, **given)
            report.certificates = {"theorem": certify(), "corollary": certify(without_tau=True)}
            report.limits = [
                limit.described(problem, *each, sampling=sampling, steps=steps)
                for each in limit.variants(problem, methods).items()
            ]
    if not paid:
        report.notes.append(
            "Pass --rewards for θ*, the values, the theorem's bounds and the limit."
        )
    report.print(model, json)
    table_file.write_rows(["quantity", "value"], report.rows(model), report.notes)


class Report:
    """A chain that has no π or no τ is still worth a look, so each part may fail alone."""

    def __init__(self, mrp: Any):
        self.labels, self.notes = mrp.labels, list[str]()
        self.noise, self.reading = mrp.noise, output.reading(mrp)
        self.certificates: dict[str, Any] = {}
        self.limits: list[dict[str, Any]] = []
        self.fields: dict[str, Any] = {
            "states": mrp.n_states,
            "outcomes": len(mrp.outcomes.source),
            "gamma": mrp.gamma,
            "episodic": mrp.episodic,
            **output.kind(mrp),
            "actions": mrp.actions,
            "closed_classes": [[self.labels[s] for s in each] for each in mrp.classes.closed],
            "transient": [self.labels[s] for s in mrp.classes.transient],
            "period": mrp.period,
        }

    def add(self, part: Callable[[], dict[str, Any]]) -> bool:
        try:
            self.fields |= part()
        except InputError as reason:
            self.notes.append(str(reason))
            return False
        return True

    def print(self, model: str, json: bool) -> None:
        if json:
            bounds = {name: each.as_dict() for name, each in self.certificates.items()}
            extra = {**bounds, "limits": self.limits, "notes": self.notes, "labels": self.labels}
            output.print_json({"model": model, **self.reading, **self.fields, **extra})
        else:
            output.print_table(None, self.rows(model))
            for certificate in self.certificates.values():
                print("", *map(output.printable, repr(certificate).splitlines()), sep="\n")
            for each in self.limits:
                limit.show(each)
        for note in self.notes:
            warnings.warn(note, stacklevel=1)

    def rows(self, model: str) -> list[tuple[str, Any]]:
        """Plain numbers stay numbers, so that CSV has all their digits."""
        found = (
            (NAMES[key], value if isinstance(value, float) else self._text(key, value))
            for key, value in self.fields.items()
        )
        return [("model", model), *found]

    def _text(self, key: str, value: Any) -> str:
        from tdjax.problem.errors import listing

        if key == "closed_classes":
            return listing(value, lambda members: f"{{{listing(members, most=5)}}}", most=5)
        if key in {"stationary", "value"}:
            pairs = [*zip(self.labels, value.tolist(), strict=True)]
            return listing(pairs, lambda pair: f"{pair[0]}: {pair[1]:.4g}", most=5)
        if key in {"transient", "theta_star", "actions", "dependent"}:
            return "none" if value is None else listing(value, output.shown) or "none"
        if key == "td_cautions":
            return " ".join(value) or "its mean dynamics converge"
        if key == "left_out":
            return "; ".join(f"{name}, as {reason}" for name, reason in value.items()) or "none"
        if key == "noise":
            return str(self.noise or "none")
        return output.shown(value)


def _mixing(facts: Any) -> dict[str, Any]:
    if facts.given_tau is not None:
        return {"tau_mix": facts.tau_mix, "tau_is": "as given"}
    tau, t_mix, tight = facts.mrp.mixing
    kind = "the least valid value, to 1%" if tight else "a proven upper bound"
    return {"tau_mix": tau, "tau_is": kind, "t_mix": t_mix}


def _solution(facts: Any) -> dict[str, Any]:
    theta = facts.theta_star
    return {
        "r_inf": facts.r_inf,
        "theta_star": theta,
        "theta_star_norm": math.sqrt(theta @ theta),
        "value": facts.value,
        "approximation_error": facts.approximation_error,
    }


def _flaws_of_td(facts: Any) -> dict[str, Any]:
    from tdjax.problem import solutions
    from tdjax.problem.quadratics import ERRORS

    td = solutions.td(facts)
    left_out = {name: reason for name in ERRORS if (reason := td.objection(name))}
    return {"td_cautions": td.cautions, "left_out": left_out}
