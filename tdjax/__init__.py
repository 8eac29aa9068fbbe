"""How bad can a run of linear TD(0) be, and how often?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tdjax.version import __version__ as __version__

if TYPE_CHECKING:
    from tdjax import methods as methods
    from tdjax.engine.cautions import DivergenceWarning as DivergenceWarning
    from tdjax.engine.rollout import prepare as prepare
    from tdjax.engine.rollout import rollout as rollout
    from tdjax.limits import asymptotics as asymptotics
    from tdjax.problem import chains as chains
    from tdjax.problem import features as features
    from tdjax.problem.analysis import analyze as analyze
    from tdjax.problem.errors import InputError as InputError
    from tdjax.problem.mrp import MRP as MRP
    from tdjax.problem.read import read_features as read_features
    from tdjax.problem.read import read_mrp as read_mrp
    from tdjax.problem.start import normal as normal
    from tdjax.results.merging import load as load
    from tdjax.results.merging import merge as merge
    from tdjax.results.planning import runs_needed as runs_needed
    from tdjax.results.result import Result as Result
    from tdjax.simulation.simulate import simulate as simulate
    from tdjax.studies.certificate import certify as certify
    from tdjax.studies.comparison import compare as compare
    from tdjax.studies.least_c import least_c as least_c
    from tdjax.studies.moments import moments as moments
    from tdjax.studies.rare import rare_curve as rare_curve
    from tdjax.studies.rare import rare_level as rare_level
    from tdjax.studies.rare import rare_tail as rare_tail
    from tdjax.studies.tuning import tune as tune
    from tdjax.views import plots as plots
    from tdjax.views.tables import table as table

# Names load on first use, so that `tdjax --help` does not wait for JAX.
_MODULES = {
    "chains": "problem.chains",
    "features": "problem.features",
    "methods": "methods",
    "plots": "views.plots",
}
_HOMES = {
    "DivergenceWarning": "engine.cautions",
    "InputError": "problem.errors",
    "MRP": "problem.mrp",
    "Result": "results.result",
    "analyze": "problem.analysis",
    "asymptotics": "limits",
    "certify": "studies.certificate",
    "compare": "studies.comparison",
    "least_c": "studies.least_c",
    "load": "results.merging",
    "merge": "results.merging",
    "moments": "studies.moments",
    "normal": "problem.start",
    "prepare": "engine.rollout",
    "rare_curve": "studies.rare",
    "rare_level": "studies.rare",
    "rare_tail": "studies.rare",
    "read_features": "problem.read",
    "read_mrp": "problem.read",
    "rollout": "engine.rollout",
    "runs_needed": "results.planning",
    "simulate": "simulation.simulate",
    "table": "views.tables",
    "tune": "studies.tuning",
}
__all__ = sorted([*_MODULES, *_HOMES])


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"tdjax.{_MODULES[name]}")
    if name in _HOMES:
        return getattr(import_module(f"tdjax.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'tdjax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
