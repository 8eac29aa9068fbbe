"""Whether a method's guarantee covers one variant's runs, by the conditions that we know of."""

import math
from collections.abc import Iterator

import numpy as np

from tdjax.methods.guarantees import theorem
from tdjax.methods.inputs.derived import DERIVED
from tdjax.methods.literature.thinned import THINNED, samsonov_mixing_time
from tdjax.methods.method import Method
from tdjax.methods.rule import Number, Rule
from tdjax.problem.analysis import Facts

# A user's input may err on one side: +1 for an upper bound, and −1 for a lower one.
SAFE_SIDE = {"omega": -1, "phi_inf": 1, "mu": 1, "b_max": 1}
ROUNDING = 1e-9


def unmet(
    variant: Method,
    facts: Facts,
    steps: int,
    sampling: str,
    theta0: np.ndarray | None,
    stationary: bool,
) -> list[str]:
    """A clause for each condition of the guarantee that fails. `theta0` is None if it is random."""
    variant, drawn = variant.on(facts), theta0 is None
    if variant.name in theorem.STATEMENTS:
        covered, reason = theorem.coverage(variant, facts, sampling, random_start=drawn)
        return [] if covered else [reason.partition(": ")[2].removesuffix(".")]
    given = variant.arguments
    takes_iid = variant.name in THINNED or given.get("tuned_for") == "iid"
    outside = theorem.failed_assumptions(
        facts, given.get("tau"), "markov" if takes_iid else sampling, drawn
    )
    if outside or theta0 is None:  # The constants below may not exist.
        return outside
    rule, inputs = variant.rule(facts, steps)
    return [
        *["a start that is not stationary is not checked"] * (not stationary),
        *_of_inputs(variant, facts),
        *_of_radius(rule, facts, theta0),
        *_of_thinning(variant, rule, steps, sampling),
        *_of_paper(variant, rule, inputs, facts, steps, sampling),
    ]


def _of_inputs(variant: Method, facts: Facts) -> Iterator[str]:
    for name, side in SAFE_SIDE.items():
        if (given := variant.arguments.get(name)) is not None:
            true = DERIVED[name](facts)
            if side * (given - true) < -ROUNDING * true:
                yield f"{name}={given:g} is {'below' if side > 0 else 'above'} the true {true:.4g}"
    if variant.arguments.get("tau") and not facts.mrp.chain.mixing_if_computable:
        yield "your tau cannot be checked on this chain"


def _of_radius(rule: Rule, facts: Facts, theta0: np.ndarray) -> Iterator[str]:
    for name, theta in {"θ*": facts.theta_star, "θ_0": theta0}.items():
        if rule.radius is not None and (norm := np.linalg.norm(theta)) > rule.radius.item():
            yield f"the radius {rule.radius.item():.4g} is below ‖{name}‖ = {norm:.4g}"


def _of_thinning(variant: Method, rule: Rule, steps: int, sampling: str) -> Iterator[str]:
    if (rule.thin or 1) > steps:
        yield f"it keeps one transition in {rule.thin:,}, and so makes no update"
    if variant.arguments.get("thin") and sampling == "markov":
        yield "on a trajectory it needs the paper's own gap, not your thin"


def _of_paper(
    variant: Method, rule: Rule, inputs: dict[str, Number], facts: Facts, steps: int, sampling: str
) -> Iterator[str]:
    given, least_steps = variant.arguments, 0.0
    match variant.name:
        case "lee_2025" if given["c"] < 281:
            yield f"c={given['c']:g} is below 281"
        case "mitra":
            yield "our source does not give the c that it needs"
        case "patil" if given["radius"] and given["delta"] >= 1 / 2:
            yield f"δ = {given['delta']:g} is not below 1/2"
        case "patil_regularised" if given["regularisation"]:
            yield "its rate is for the default regularisation"
        case "samsonov" if given["delta"] >= 1 / 3:
            yield f"δ = {given['delta']:g} is not below 1/3"
        case "samsonov":
            delta, mixing = given["delta"], samsonov_mixing_time(inputs.get("tau", 1))
            least_steps = max(
                math.log(1 / delta) / (1 - facts.mrp.gamma) ** 2,
                2 * mixing * math.log(4 / delta, 4),
            )
        case "li" if given["tuned_for"] == "iid" and sampling != "iid":
            yield "its stepsize is for i.i.d. data"
        case "li":
            least_steps = 1 / (rule.scale.item() * inputs["phi_inf"] ** 2)
    if steps < least_steps:
        yield f"T = {steps:,} is below {math.ceil(least_steps):,}"
