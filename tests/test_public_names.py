"""Every public name says what it returns and takes, shows an example, and has real types."""

import inspect
import re
from types import ModuleType

import pytest

import tdjax


def public(name, thing):
    """It and, for a module or a class, the public functions inside it."""
    if isinstance(thing, ModuleType):
        for inner in thing.__all__:
            yield from public(f"{name}.{inner}", getattr(thing, inner))
    elif callable(thing):
        yield name, thing
    if inspect.isclass(thing):
        for inner, member in inspect.getmembers(thing):
            function = getattr(member, "fget", getattr(member, "func", member))  # of a property
            if inner[0] != "_" and getattr(function, "__module__", "").startswith("tdjax"):
                yield f"{name}.{inner}", member


NAMES = dict(public("tdjax", tdjax))
FUNCTIONS = [name for name, thing in NAMES.items() if inspect.isroutine(thing) and callable(thing)]


@pytest.mark.parametrize("name", NAMES)
def test_it_has_a_docstring(name):
    assert NAMES[name].__doc__


@pytest.mark.parametrize("name", FUNCTIONS)
def test_its_docstring_names_each_argument_and_has_an_example(name):
    text, parameters = inspect.getdoc(NAMES[name]), inspect.signature(NAMES[name]).parameters
    listed = text.partition("Args:")[2]
    assert [p for p in parameters if p != "self" and not re.search(rf"\b{p}[:,]", listed)] == []
    assert ">>> " in text


@pytest.mark.parametrize("name", FUNCTIONS)
def test_its_signature_has_real_types(name):
    source = inspect.getsource(NAMES[name]).partition('"""')[0]
    assert not re.search(r"\bAny\b", source)
