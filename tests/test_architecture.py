"""Packages import only from earlier ones, as CONTRIBUTING.md lists them, and there is no import cycle."""

import ast
import graphlib
import importlib.util
import itertools

import pytest

from itedist.resources import PACKAGE_DIRECTORY

LAYERS = [
    *("version", "exceptions", "fileio", "resources", "tabular", "forests", "estimation", "simulation", "study"),
    *("scoring", "reporting", "storage", "pipeline", "estimator", "analysis", "cli"),
]
MODULE_PATHS = {
    ".".join(path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE_DIRECTORY.rglob("*.py")
}


def list_imported_modules(source, package):
    """Return the modules of itedist that `source` imports, including inside functions and for type checking."""
    modules = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            modules |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            parent = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            children = (f"{parent}.{alias.name}" for alias in node.names)
            modules |= {child if child in MODULE_PATHS else parent for child in children}
    return modules & MODULE_PATHS.keys()


IMPORTS = {
    module: list_imported_modules(path.read_bytes(), module if path.stem == "__init__" else module.rpartition(".")[0])
    for module, path in MODULE_PATHS.items()
}


def get_layer_index(module):
    """The root package exports the public API, so it comes last."""
    return len(LAYERS) if module == "itedist" else LAYERS.index(module.split(".")[1])


@pytest.mark.parametrize(
    "source",
    [
        "import os, itedist.pipeline.planner",
        "from itedist.pipeline import planner",
        "from ..pipeline.planner import Job",
        "def run():\n    from ..pipeline import planner",
    ],
)
def test_every_form_of_import_is_detected(source):
    assert list_imported_modules(source, "itedist.study") == {"itedist.pipeline.planner"}


def test_modules_import_only_from_earlier_layers():
    edges = [(module, target) for module, targets in IMPORTS.items() for target in targets]
    assert [edge for edge in edges if get_layer_index(edge[0]) < get_layer_index(edge[1])] == []


@pytest.mark.parametrize("depth", [3, 4], ids=["subpackages", "modules"])
def test_imports_have_no_cycle(depth):
    sorter = graphlib.TopologicalSorter()
    for module, targets in IMPORTS.items():
        node, *dependencies = (tuple(name.split(".")[:depth]) for name in itertools.chain([module], targets))
        sorter.add(node, *(set(dependencies) - {node}))
    assert len(list(sorter.static_order())) > len(LAYERS)
