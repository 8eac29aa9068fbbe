"""An experiment and its fingerprints as JSON and arrays, and back."""

import numpy as np
import xarray as xr

from tdjax.engine.experiment import Experiment
from tdjax.engine.intervals import Options
from tdjax.engine.own_statistics import Own
from tdjax.problem.quadratics import ERRORS, EXTRA_ERRORS
from tdjax.results.files import calls, problems
from tdjax.results.files.netcdf import GroupReader, Header
from tdjax.results.identity.fingerprint import fingerprint
from tdjax.results.identity.rules import holds_own_code, is_built_in
from tdjax.results.origin import Origin


def stored(origin: Origin) -> tuple[Header, dict[str, xr.Dataset]]:
    experiment, inputs = origin.experiment, origin.inputs
    problem, arrays = problems.stored(experiment)
    methods, arguments = calls.stored(experiment)
    options = experiment.intervals
    header = {
        "versions": origin.versions,
        "engines": sorted(origin.engines),
        "seed": origin.seed,
        "methods": [
            about | {"rules": listed(rules)}
            for about, rules in zip(methods, origin.rules, strict=True)
        ],
        "axes": {name: labels.tolist() for name, labels in experiment.axes.items()},
        "numbers": experiment.numbers,
        "steps": experiment.steps,
        "sampling": experiment.sampling,
        "dtype": experiment.dtype.__name__,
        "record": sorted(experiment.record),
        "errors": experiment.errors,
        "left_out": experiment.left_out,
        "own_names": [[*functions] for functions in experiment.own],
        "own_code": {name: listed(each) for name, each in origin.own.items()},
        "intervals": options and [options.burn_in, options.batches, listed(options.direction)],
        "problem": problem,
    }
    labels = xr.Dataset(coords=origin.coordinates)
    return header, {"problem": arrays, "methods": arguments, "inputs": inputs, "labels": labels}


def restored(header: Header, group: GroupReader) -> Origin:
    """The origin that `stored` wrote, from its header and a reader of its groups."""
    arrays, labels = group("problem"), group("labels")
    arguments = xr.Dataset() if header["format"] == 1 else group("methods")
    problem = header["problem"], arrays
    if header["format"] == 1:
        header, problem = _upgraded(header), problems.upgraded(*problem)
    fields = problems.restored(*problem)
    statistics, peaks = header["own_names"]
    experiment = Experiment(
        **fields,
        methods=[calls.restored(about, arguments, fields["facts"]) for about in header["methods"]],
        axes={name: np.array(values) for name, values in header["axes"].items()},
        steps=header["steps"],
        checkpoints=labels["step"].to_numpy(),
        stops=labels.sizes["step"],
        sampling=header["sampling"],
        dtype=np.dtype(header["dtype"]).type,
        record=frozenset(header["record"]),
        errors=tuple(header["errors"]),
        left_out=header["left_out"],
        numbers=header["numbers"],
        own=Own(dict.fromkeys(statistics, calls.absent), dict.fromkeys(peaks, calls.absent)),
        intervals=header["intervals"] and _options(*header["intervals"]),
    )
    origin = Origin(
        experiment,
        header["seed"],
        [each["rules"] and np.array(each["rules"]) for each in header["methods"]],
        {name: each and np.array(each) for name, each in header["own_code"].items()},
        header["versions"],
        frozenset(header["engines"]),
        has_code=not (experiment.own.names or any(map(holds_own_code, experiment.methods))),
    )
    vars(origin).update(coordinates=labels.coords, inputs=group("inputs"))
    return origin


def listed(numbers: np.ndarray | None) -> list[float] | None:
    return None if numbers is None else numbers.tolist()


def _options(burn_in: int, batches: int, direction: list[float] | None) -> Options:
    return Options(burn_in, batches, None if direction is None else np.array(direction))


def _upgraded(header: Header) -> Header:
    """A header of format 1, with the fields of format 2.

    Its digest covers a method's schedule and transformation, but not a hand-built method's recipe.
    """

    def method(about: Header) -> Header:
        built_in = is_built_in(calls.restored(about | {"built_in": True}, xr.Dataset(), []))
        rules = fingerprint(about["digest"]).tolist() if built_in else None
        return about | {"built_in": built_in, "rules": rules}

    return header | {
        "engines": ["scan"],
        "methods": [*map(method, header["methods"])],
        "errors": ERRORS + EXTRA_ERRORS * ("errors" in header["record"]),
        "numbers": {},
        "left_out": {},
        "own_names": [[], []],
        "own_code": {},
        "intervals": None,
    }
