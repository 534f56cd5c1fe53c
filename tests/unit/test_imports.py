"""What import-linter does not hold. A late import counts like any other."""

import re
import sys
from graphlib import TopologicalSorter
from importlib import metadata

import grimp
import pytest
import tomli
from packaging.utils import canonicalize_name

from tests.project import ROOT


@pytest.fixture(scope="module")
def imports():
    """For each module, what it imports beyond the standard library."""
    graph = grimp.build_graph("imgforge", include_external_packages=True, cache_dir=None)
    return {
        module: graph.find_modules_directly_imported_by(module) - sys.stdlib_module_names
        for module in graph.modules
        if module.partition(".")[0] == "imgforge"
    }


def test_there_is_no_cycle(imports):
    order = list(TopologicalSorter(imports).static_order())  # raises CycleError
    assert order.index("imgforge.model.errors") < order.index("imgforge.cli")


@pytest.mark.parametrize("package", ["imgforge.probe", "imgforge.node"])
def test_what_runs_elsewhere_needs_only_the_standard_library(imports, package):
    inside = {module for module in imports if f"{module}.".startswith(f"{package}.")}
    assert len(inside) > 1
    assert {name for module in inside for name in imports[module]} - inside == set()


def test_the_dependencies_are_exactly_what_is_imported(imports):
    lines = tomli.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    declared = {canonicalize_name(re.match(r"[\w.-]+", line)[0]) for line in lines}
    owners = metadata.packages_distributions()
    foreign = set().union(*imports.values()) - imports.keys()
    assert declared == {canonicalize_name(owner) for name in foreign for owner in owners[name]}
