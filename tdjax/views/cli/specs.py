"""A call as the command line spells it: `name:key=value,value,key=value`."""

from __future__ import annotations

import inspect
import re
import runpy
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import tdjax
from tdjax.problem.errors import InputError
from tdjax.problem.paths import user_path
from tdjax.views.cli.options import numbers

if TYPE_CHECKING:
    from tdjax.methods.method import Method
    from tdjax.problem.start import Normal

T = TypeVar("T")
NOT_OFFERED = {"Method", "published", "custom"}
IN_FILES = {"A", "b"}  # linear_sa's arrays


def named_method(spec: str, tau: float | None) -> Method:
    """The method that `spec` names. Several values of a number are a sweep."""
    if in_file := re.fullmatch(r"([^=]+?\.py)(?::(.*))?", spec.strip()):
        return _own_method(user_path(in_file[1]), in_file[2] or "")
    name = spec.partition(":")[0].strip()
    known = [each for each in tdjax.methods.__all__ if each not in NOT_OFFERED]
    if name not in known:
        own = " Or name a method in a Python file of your own, as file.py:name."
        raise InputError(f"method: found {name!r}. Choose from {', '.join(known)}.{own}")
    build = getattr(tdjax.methods, name)
    if name == "richardson_romberg":  # It wraps the method that follows it.
        if (inner := spec.partition(":")[2]).partition(":")[0].strip() not in known:
            raise InputError(f"method: found {spec!r}. Name what it wraps, as in {name}:td:0.1.")
        return build(named_method(inner, tau))
    defaults: dict[str, object] = (
        {"tau": tau} if "tau" in inspect.signature(build).parameters else {}
    )
    return _called("method", build, spec, defaults)


def _own_method(path: Path, spec: str) -> Method:
    """A method in the user's file, or the call of a function there that makes one."""
    if not path.is_file():
        raise InputError(f"method: there is no file {str(path)!r}. Give its path, as file.py:name.")
    sys.path.insert(0, str(path.resolve().parent))  # as for a script, which may import its siblings
    try:
        defined = runpy.run_path(str(path))
        name = spec.partition(":")[0].strip()
        found = defined.get(name)
        if _is_step(found):
            raise InputError(
                f"method: {name!r} in {path} is a step, and needs a stepsize. Add a line such as "
                f"mine = tdjax.methods.custom({name}, 0.1), and pass {path}:mine."
            )
        if ":" in spec and not callable(found):
            raise InputError(f"method: {name!r} in {path} is no function, and takes no settings.")
        method = _called("method", found, spec, {}) if callable(found) else found
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"method: {path} raised {error!r}. Run it with Python to see where."
        ) from error
    if not isinstance(method, tdjax.methods.Method):
        there = [key for key, value in defined.items() if isinstance(value, tdjax.methods.Method)]
        fault = f"{name!r} in {path} is no method, nor a function that returns one"
        raise InputError(
            f"method: {fault if name else f'name a method in the file, as {path}:name'}. "
            + (f"Choose from {', '.join(there)}." if there else "Make one with methods.custom.")
        )
    is_free = name not in tdjax.methods.__all__
    return replace(method, name=name) if method.name == "custom" and is_free else method


def _is_step(found: object) -> bool:
    return inspect.isfunction(found) and {"theta", "z"} <= {*inspect.signature(found).parameters}


def named_theta0(spec: str | None) -> Normal | list[float] | None:
    """θ_0 as weights, or as a law such as `normal:mean=0,scale=1`; None if it is not given."""
    name = (spec or "").partition(":")[0].strip()
    if spec and name == "normal":
        return _called("theta0", tdjax.normal, spec, {})
    if name[:1].isalpha():
        raise InputError(f"theta0: found {spec!r}. Give weights, or normal:mean=0,scale=1.")
    return numbers("theta0", spec) or None


def _called(option: str, build: Callable[..., T], spec: str, arguments: dict[str, object]) -> T:
    """`build`, called with the settings in `spec` and any other `arguments`."""
    name, _, settings = (part.strip() for part in spec.partition(":"))
    signature, given = inspect.signature(build), dict[str, list[str]]()
    key = next(iter(signature.parameters), "")  # A value without a name is for the first.
    for word in filter(None, map(str.strip, settings.split(","))):
        key, value = word.split("=", 1) if "=" in word else (key, word)
        given.setdefault(key.strip(), []).append(value.strip())
    try:
        signature.bind(**given)
    except TypeError as error:
        takes = ", ".join(signature.parameters)
        raise InputError(
            f"{option}: {name} {error}. It takes {takes}, as {name}:key=value."
        ) from None
    for key, words in given.items():
        if not any(words):
            raise InputError(f"{option}: {name}'s {key} has no value. Give one, or leave it out.")
        arguments[key] = _array(key, ",".join(words)) if key in IN_FILES else _value(key, words)
    return build(**arguments)


def _value(key: str, words: list[str]) -> object:
    values = words if words[0][:1].isalpha() else numbers(key, words)
    return values if len(values) > 1 else values[0]


def _array(key: str, source: str) -> object:
    from tdjax.problem.readers import files

    if Path(files.split(source)[0]).suffix.lower() not in {".npy", ".npz"}:
        raise InputError(f"{key}: found {source!r}. Name a .npy or .npz file that holds it.")
    return files.load(source, files.Wanted(key, lambda _: True, key, names={key.lower()}))
