"""A problem's exact solution, as `tdjax inspect` prints it."""

import math
import warnings
from collections.abc import Callable
from typing import Any

from tdjax.problem import solutions
from tdjax.problem.analysis import Facts
from tdjax.problem.errors import InputError, listing
from tdjax.problem.mrp import MRP
from tdjax.problem.quadratics import ERRORS
from tdjax.studies.certificate import Certificate
from tdjax.views.cli import output
from tdjax.views.cli.output import Document
from tdjax.views.cli.reports import limit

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


class Report:
    """A chain that has no π or no τ is still worth a look, so each part may fail alone."""

    def __init__(self, mrp: MRP):
        self.labels, self.notes = mrp.labels, list[str]()
        self.noise, self.reading = mrp.noise, output.reading(mrp)
        self.certificates: dict[str, Certificate] = {}
        self.limits: list[Document] = []
        self.fields: Document = {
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

    def add(self, part: Callable[[], Document]) -> bool:
        """Add the fields that `part` returns, or else a note of why it cannot; and say which."""
        try:
            self.fields |= part()
        except InputError as reason:
            self.notes.append(str(reason))
            return False
        return True

    def add_facts(self, facts: Facts, has_rewards: bool) -> None:
        self.add(lambda: _mixing(facts))
        self.add(lambda: {"dim": facts.dim, "phi_inf": facts.phi_inf})
        if not facts.why_no_omega:
            self.add(lambda: {"omega": facts.omega})
        if facts.dependent.size:
            self.add(lambda: {"dependent": facts.dependent.tolist()})
        if has_rewards:
            self.add(lambda: _solution(facts))
        self.add(lambda: _flaws_of_td(facts))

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

    def rows(self, model: str) -> list[tuple[str, str | float]]:
        """Plain numbers stay numbers, so that CSV has all their digits."""
        found = (
            (NAMES[key], value if isinstance(value, float) else self._text(key, value))
            for key, value in self.fields.items()
        )
        return [("model", model), *found]

    def _text(self, key: str, value: Any) -> str:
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


def _mixing(facts: Facts) -> Document:
    if facts.given_tau is not None:
        return {"tau_mix": facts.tau_mix, "tau_is": "as given"}
    tau, t_mix, tight = facts.mrp.mixing
    kind = "the least valid value, to 1%" if tight else "a proven upper bound"
    return {"tau_mix": tau, "tau_is": kind, "t_mix": t_mix}


def _solution(facts: Facts) -> Document:
    theta = facts.theta_star
    return {
        "r_inf": facts.r_inf,
        "theta_star": theta,
        "theta_star_norm": math.sqrt(theta @ theta),
        "value": facts.value,
        "approximation_error": facts.approximation_error,
    }


def _flaws_of_td(facts: Facts) -> Document:
    td = solutions.td(facts)
    left_out = {name: reason for name in ERRORS if (reason := td.objection(name))}
    return {"td_cautions": td.cautions, "left_out": left_out}
