"""Methods: each is an algorithm, a stepsize, an average and a few options."""

from tdjax.methods.family.extrapolation import richardson_romberg
from tdjax.methods.family.gradient import gtd2, tdc, tdrc
from tdjax.methods.family.least_squares import lstd
from tdjax.methods.family.linear_sa import linear_sa
from tdjax.methods.family.q_learning import q_learning
from tdjax.methods.family.td import average_reward_td, etd, implicit_td, td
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
    """Every row of the comparison table with its defaults, the paper's own method first."""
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
