"""The methods, problems and options that do not go together."""

from collections.abc import Sequence, Set

from tdjax.methods.method import Method
from tdjax.methods.rule import Rule
from tdjax.problem.algebra import linear
from tdjax.problem.analysis import Facts
from tdjax.problem.errors import InputError

MAX_WHOLE_STEP = 50_000  # weights, under a step that touches them all
MAX_NARROW_CLOCK = 2**31  # steps that a 32-bit z.t can count
LSTD_UNIT = 1e12  # the largest size of a feature in float32, and 1 over the least


def require_one_kind(methods: Sequence[Method], phi: object, has_peaks: bool) -> None:
    """θ and each statistic must mean the same for all the variants of a result."""
    for method in methods:
        if has_peaks and not method.iterates:
            raise InputError(
                f"peaks: {method!r} has no iterates between checkpoints. Use statistics= instead."
            )
        if method.takes_features:
            continue
        if phi is not None:
            raise InputError(f"phi: {method.name} takes no features. Pass None.")
        if others := [other for other in methods if other.algorithm_name != method.algorithm_name]:
            raise InputError(
                f"method: θ means one thing to {method.name} and another to {others[0].name}. "
                "Simulate them apart; with one seed they still share their paths."
            )


def require_one_size(dims: list[list[int]], record: Set[str]) -> None:
    """`dims` are the sizes of θ, by chain and matrix."""
    sizes = sorted({dim for row in dims for dim in row})
    if len(sizes) > 1 and "intervals" in record:
        raise InputError(
            f'record: "intervals" are by coordinate, and θ has {sizes[0]} weights in one problem '
            f"and {sizes[1]} in another. Simulate each size apart."
        )


def require_path(method: Method, rule: Rule, sampling: str) -> None:
    """A method with a trace needs consecutive transitions."""
    if not rule.needs_path or (sampling == "markov" and (rule.thin or 1) == 1):
        return
    argument = "thin=" if sampling == "markov" else 'sampling="iid"'
    cause = (
        f"may rely on consecutive transitions. Leave out {argument}, or pass needs_path=False to "
        "custom if its memory holds no trace"
        if method.own
        else "links each transition to the last, so it would settle at another point without them. "
        f"Leave out {argument}"
    )
    raise InputError(f"{argument.partition('=')[0]}: {method!r} {cause}.")


def require_fit(method: Method, rule: Rule, facts: Facts, dim: int, proof: bool) -> None:
    """The method must suit the model, the length of θ, and record="proof" if that is given."""
    if proof and not rule.linear:
        raise InputError(
            f'record: "proof" decomposes plain TD(0), and {method!r} is another algorithm, or '
            "shrinks, projects or transforms its updates. Leave out one or the other."
        )
    if rule.adjust_mean and facts.mrp.off_policy:
        raise InputError(
            f"method: {method!r} takes the mean value from the rewards that it sees, which are the "
            "behaviour's and not the target's. Use it on an on-policy model."
        )
    if dim > MAX_WHOLE_STEP and rule.touches_all:
        raise InputError(
            f"phi: each step of {method!r} touches all of θ, which works up to {MAX_WHOLE_STEP:,} "
            f"weights; found {dim:,}. Use fewer features, or TD(0) without a transformation."
        )


def require_intervals(method: Method, rule: Rule) -> None:
    if rule.update.output or (rule.thin or 1) > 1:
        raise InputError(
            f'record: "intervals" surround the average of the iterates at every step, and '
            f"{method!r} drops transitions or has an output of its own. Leave out one or the other."
        )


def require_float32_range(method: Method, rule: Rule, facts: Facts, steps: int) -> None:
    if "t" in rule.update.reads and steps > MAX_NARROW_CLOCK:
        raise InputError(
            f'steps: in float32, z.t has 32 bits and cannot reach {steps:,}. Use dtype="float64".'
        )
    if not method.iterates:
        units = linear.column_sizes(facts.phi)
        if (odd := units[(units > LSTD_UNIT) | (units > 0) & (units < 1 / LSTD_UNIT)]).size:
            raise InputError(
                f"phi: a column's largest entry is {odd[0]:.3g}, and float32 cannot hold LSTD's "
                'sums of its products. Rescale that column, or use dtype="float64".'
            )
