import ast
import os
import subprocess
import sys
from functools import cache
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import tdjax

ROOT = Path(tdjax.__file__).parent
LAYERS = [
    "version",
    "kernel",
    "problem",
    "methods",
    "engine",
    "limits",
    "results",
    "simulation",
    "studies",
    "views",
    "__main__",
]
WAY_BACK = "tdjax.results.result", "tdjax.views.plots"  # Result.plot


@cache
def imports(root=ROOT):
    """Each (module, module of the package that it imports), wherever the statement stands."""
    files = {}
    for file in root.rglob("*.py"):
        parts = file.relative_to(root.parent).with_suffix("").parts
        files[".".join(parts).removesuffix(".__init__")] = file

    def imported(node, package):
        if isinstance(node, ast.Import):
            return [alias.name for alias in node.names]
        source = resolve_name("." * node.level + (node.module or ""), package)
        return [x if (x := f"{source}.{alias.name}") in files else source for alias in node.names]

    return {
        (module, other)
        for module, file in files.items()
        for node in ast.walk(ast.parse(file.read_text("utf-8")))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for other in imported(node, ".".join(file.relative_to(root.parent).parent.parts))
        if other in files
    }


def circle_in(edges):
    sorter = TopologicalSorter()
    for module, other in edges:
        sorter.add(module, other)
    try:
        sorter.prepare()
    except CycleError as error:
        return error.args[1]
    return []


def test_imports_point_only_backwards():
    def rank(module):
        return LAYERS.index(module.split(".")[1])

    inner = (pair for pair in imports() if "tdjax" not in pair)
    assert {(module, other) for module, other in inner if rank(other) > rank(module)} == {WAY_BACK}


def test_no_imports_go_round_in_a_circle():
    assert circle_in(imports() - {WAY_BACK}) == []


@pytest.mark.parametrize(
    "statement",
    [
        "import package.a",
        "from package import a",
        "from . import a",
        "def f():\n    from package.a import b",
        "if TYPE_CHECKING:\n    from .a import b",
    ],
)
def test_a_circle_is_found_however_it_is_written(tmp_path, statement):
    (root := tmp_path / "package").mkdir()
    (root / "a.py").write_text("from package import b")
    (root / "b.py").write_text(statement)
    assert set(circle_in(imports(root))) == {"package.a", "package.b"}


def test_importing_changes_no_global_setting():
    script = """
import os, jax, matplotlib
def settings(): return dict(jax.config.values), dict(os.environ), repr(matplotlib.rcParams)
before = settings()
from tdjax import *
after = settings()
assert {key: after[0][key] for key in before[0]} == before[0] and after[1:] == before[1:]
"""
    clean = {name: value for name, value in os.environ.items() if not name.startswith("KMP")}
    subprocess.run([sys.executable, "-c", script], check=True, env=clean)
