"""Methods: each is an algorithm, a stepsize, an average and a few options.

A `Method` (method.py) is what a user holds. On a problem, its recipe gives a `Rule` (rule.py): an
`Algorithm`'s step (algorithm.py), with its stepsizes (schedules.py) and options. A learner
(learners/) takes one run through that rule. The theory reads TD(0)'s step in mean_update.py.

    family/       the algorithms: TD(λ), gradient TD, LSTD, Q-learning and more
    literature/   published stepsizes and options around TD(0)'s step
    own/          `custom`, and the tracing and checking of a user's code
    inputs/       the checks of keywords, and the defaults that a problem supplies
    guarantees/   the papers' constants, and which runs their theorems cover
    numerics/     sums, lookups and sparse vectors, for steps to be written with
"""

from tdjax.methods.family.average_reward import average_reward_td
from tdjax.methods.family.emphatic import etd
from tdjax.methods.family.extrapolation import richardson_romberg
from tdjax.methods.family.gradient import gtd2, tdc, tdrc
from tdjax.methods.family.implicit import implicit_td
from tdjax.methods.family.least_squares import lstd
from tdjax.methods.family.linear_sa import linear_sa
from tdjax.methods.family.q_learning import q_learning
from tdjax.methods.family.td import td
from tdjax.methods.literature.lee_orabona import single_stepsize, single_stepsize_without_tau
from tdjax.methods.literature.plain import lee_2025, li, mitra, srikant
from tdjax.methods.literature.projected import (
    bhandari_fast,
    bhandari_robust,
    liu,
    liu_mean_adjusted,
    sun,
)
from tdjax.methods.literature.thinned import patil, patil_regularised, samsonov
from tdjax.methods.method import Method
from tdjax.methods.own.custom import custom

__all__ = [
    "Method",
    "average_reward_td",
    "bhandari_fast",
    "bhandari_robust",
    "custom",
    "etd",
    "gtd2",
    "implicit_td",
    "lee_2025",
    "li",
    "linear_sa",
    "liu",
    "liu_mean_adjusted",
    "lstd",
    "mitra",
    "patil",
    "patil_regularised",
    "published",
    "q_learning",
    "richardson_romberg",
    "samsonov",
    "single_stepsize",
    "single_stepsize_without_tau",
    "srikant",
    "sun",
    "td",
    "tdc",
    "tdrc",
]


def published() -> list[Method]:
    """The published TD(0) methods with their defaults, Lee and Orabona's own first.

    >>> published()[:3]
    [single_stepsize(c=1), single_stepsize_without_tau(c=1), bhandari_fast()]
    """
    return [
        single_stepsize(),
        single_stepsize_without_tau(),
        bhandari_fast(),
        bhandari_robust(),
        liu(),
        liu_mean_adjusted(),
        srikant(),
        patil(),
        patil_regularised(),
        samsonov(),
        mitra(),
        li(),
        sun(),
        lee_2025(),
    ]
