"""The Python packages that the matrix names and the lock pins."""

from collections.abc import Iterator

from packaging.version import InvalidVersion, Version

from imgforge.checks.frame import check, verdict
from imgforge.checks.results import explain, needs_driver, severity
from imgforge.model.expectation import Expectation
from imgforge.model.inventory import Inventory
from imgforge.model.report import Finding
from imgforge.probe.distributions import canonical


@check(
    "python.pins",
    looks_for="That every locked package is installed at its locked version.",
    why="A later install can undo a pin without failing, and a second copy can shadow it.",
    needs=("packages",),
)
def pins(inventory: Inventory, expectation: Expectation) -> Iterator[Finding]:
    if not expectation.pins:
        yield verdict("skip", "no package is pinned")
        return
    versions = inventory["packages"]["versions"]
    wrong = {n: v for n, v in expectation.pins.items() if not _same(versions.get(n), v)}
    for name, version in wrong.items():
        found = f"finds {versions[name]}" if name in versions else "does not find it"
        yield verdict(
            "fail",
            f"jobs would not get the locked {name}",
            f"the lock has {version}; {inventory['packages']['executable']} {found}",
            fix="remove the step that changes it, or the copy that comes first on Python's path",
            subject=name,
        )
    if not wrong:
        yield verdict(
            "pass", f"every pin is the installed version ({len(expectation.pins)} locked)"
        )


def _same(installed: str | None, pinned: str) -> bool:
    try:
        return installed is not None and Version(installed) == Version(pinned)
    except InvalidVersion:
        return installed == pinned


def _distributions(expectation: Expectation) -> list[str]:
    names = map(canonical, expectation.imports)
    return sorted({canonical(expectation.provided.get(name, name)) for name in names})


@check(
    "python.imports",
    looks_for="That each package the matrix names imports, each in a process of its own.",
    why="Metadata does not show a missing system library, a changed ABI or a removed function.",
    needs=("imports",),
    asks=lambda expectation: {"imports": _distributions(expectation)},
)
def imports(inventory: Inventory, expectation: Expectation) -> Iterator[Finding]:
    problems, imported = [], []
    for name in _distributions(expectation):
        results = inventory["imports"][name]
        if results is None:
            summary = f"a job that imports {name} would stop"
            fix = "remove the step that uninstalls it, or put its Python first on PATH"
            problems.append(verdict("fail", summary, "it is not installed", fix=fix, subject=name))
        for module, result in (results or {}).items():
            if "problem" not in result:
                imported.append(module)
            elif needs_driver(result):
                summary = f"`import {module}` needs the host's driver"
                problems.append(verdict("skip", summary, *explain(result), subject=name))
            else:
                summary = f"a job would stop at `import {module}`"
                fix = f"add what {name} lacks, or pin the package in the error to a version it fits"
                problems.append(
                    verdict(severity(result), summary, *explain(result), fix=fix, subject=name)
                )
    yield from problems
    if imported and all(problem.status == "skip" for problem in problems):
        yield verdict("pass", "the named packages import", ", ".join(imported))
    elif not problems:
        yield verdict("skip", "no package with modules to import is named")
