"""An experiment as JSON and arrays, and back. Methods are stored as the calls that made them."""

from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
import xarray as xr

from tdjax import methods
from tdjax.engine.experiment import Experiment
from tdjax.methods.method import Method
from tdjax.problem.errors import InputError
from tdjax.results.files import problems
from tdjax.results.origin import CODE, Origin, plain_arguments


def _absent(*_: Any) -> NoReturn:
    raise InputError(
        "method: it holds your own schedule or transformation, and a file stores no code. "
        "Call tdjax.simulate as before but with runs=1; its result can replay any run."
    )


STAND_INS = {"stepsize": _absent, "transform": SimpleNamespace(init=_absent, update=_absent)}


def stored(origin: Origin) -> tuple[dict[str, Any], dict[str, xr.Dataset]]:
    experiment, inputs = origin.experiment, origin.inputs
    problem, arrays = problems.stored(experiment)
    header = {
        "seed": origin.seed,
        "methods": [
            {"name": method.name, "arguments": plain_arguments(method), "digest": digest}
            for method, digest in zip(experiment.methods, origin.digests, strict=True)
        ],
        "axes": {name: labels.tolist() for name, labels in experiment.axes.items()},
        "steps": experiment.steps,
        "sampling": experiment.sampling,
        "dtype": experiment.dtype.__name__,
        "record": sorted(experiment.record),
        "problem": problem,
    }
    labels = xr.Dataset(coords=origin.coordinates)
    return header, {"problem": arrays, "inputs": inputs, "labels": labels}


def restored(header: dict[str, Any], group: Any) -> Origin:
    """`group` loads one of the Datasets that `stored` gave."""
    arrays, labels = group("problem"), group("labels")
    experiment = Experiment(
        facts=problems.restored(header["problem"], arrays),
        methods=[_method(each["name"], each["arguments"]) for each in header["methods"]],
        axes={name: np.array(values) for name, values in header["axes"].items()},
        steps=header["steps"],
        checkpoints=labels["step"].to_numpy(),
        stops=labels.sizes["step"],
        theta0=arrays["theta0"].to_numpy(),
        start_laws=list(arrays["start"].to_numpy()),
        sampling=header["sampling"],
        dtype=np.dtype(header["dtype"]).type,
        record=frozenset(header["record"]),
    )
    origin = Origin(experiment, header["seed"], [each["digest"] for each in header["methods"]])
    vars(origin).update(coordinates=labels.coords, inputs=group("inputs"))
    return origin


def _method(name: str, plain: dict[str, Any]) -> Method:
    arguments = {key: np.array(x) if isinstance(x, list) else x for key, x in plain.items()}
    arguments |= {key: STAND_INS[key] for key, x in plain.items() if x == CODE}
    if name in methods.__all__:
        return getattr(methods, name)(**arguments)

    def unknown(_: Any) -> NoReturn:
        raise InputError(f"method: this tdjax has no {name!r}. Use the one that made the file.")

    return Method(name, arguments, unknown)
