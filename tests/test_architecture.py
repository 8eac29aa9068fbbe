import ast
import os
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import tdjax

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
]


def test_imports_point_only_backwards():
    root, forward = Path(tdjax.__file__).parent, set()
    for rank, layer in enumerate(LAYERS):
        for file in (root / layer).rglob("*.py"):
            for node in ast.walk(ast.parse(file.read_text("utf-8"))):
                if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("tdjax."):
                    target = node.module.split(".")[1]
                    if LAYERS.index(target) > rank:
                        forward.add((file.relative_to(root).as_posix(), target))
    assert forward == {("results/result.py", "views")}  # Result.plot


def test_the_engine_and_the_kernel_have_no_import_circle():
    root, imports = Path(tdjax.__file__).parent, {}
    for file in [*root.glob("engine/*.py"), *root.glob("kernel/*.py")]:
        imports[f"tdjax.{file.parent.name}.{file.stem}"] = {
            name
            for node in ast.walk(ast.parse(file.read_text("utf-8")))
            if isinstance(node, ast.ImportFrom)
            for name in (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))
        }
    order = [*TopologicalSorter(imports).static_order()]  # It raises if there is one.
    assert order.index("tdjax.kernel.code") < order.index("tdjax.engine.dispatch")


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
