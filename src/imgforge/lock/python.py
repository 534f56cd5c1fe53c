"""Locks Python packages on top of those that the base already has."""

import re
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion

from imgforge.lock.base import BaseFacts
from imgforge.lock.session import Session
from imgforge.lock.stubs import stub_version, write_stub
from imgforge.lock.uv import NoSolution, Question, Resolved, Target, solve
from imgforge.lock.wheels import lock_wheels
from imgforge.model.errors import InputError
from imgforge.model.lock import Artifact, LockedPython
from imgforge.model.spec import ImageSpec

# Built against each other in a vendor's base, so replacing one breaks the rest.
PROTECTED = ("torch", "torchvision", "transformer-engine", "flash-attn", "apex", "numpy")
_CUBLAS = re.compile(r"nvidia-cublas(-cu\d+)?")


def resolve_python(
    spec: ImageSpec,
    facts: BaseFacts,
    target: Target,
    keep: Mapping[str, str],
    installer: Artifact | None,
    session: Session,
) -> LockedPython:
    """`keep` holds the versions to stay with where they still fit."""
    overridden = {_name(requirement) for requirement in spec.overrides}
    have = facts.distributions
    kept = {name: have[name].version for name in PROTECTED if name in have.keys() - overridden}
    locked = LockedPython(target.python, facts.executable, target.platform, kept=kept)
    if not spec.pip and not spec.overrides:
        return locked
    session.progress.say(f"{spec.tag}: resolving Python packages")
    with tempfile.TemporaryDirectory(prefix="imgforge-") as folder:
        versions = _base_versions(spec, facts)
        fixed = {*kept, *spec.provided}
        stubs = {name: write_stub(Path(folder), name, v) for name, v in versions.items()}
        question = Question(
            requirements=[*spec.pip, *spec.overrides, *([] if "pip" in have else ["pip"])],
            constraints=[f"{name} @ {stubs[name].as_uri()}" for name in sorted(fixed & set(stubs))],
            overrides=spec.overrides,
            preferences={**versions, **keep},
            find_links=Path(folder),
            before=spec.resolve_before,
        )
        try:
            resolved = solve(question, target, session.host)
            if lift := _cublas_lift(spec, resolved, target, session):
                overridden.add(_name(lift))
                question = replace(question, overrides=[*question.overrides, lift])
                resolved = solve(question, target, session.host)
            if installer is None:
                uv = Question([f"uv=={metadata.version('uv')}"], dependencies=False)
                [installer] = lock_wheels(solve(uv, target, session.host).values(), session)
        except NoSolution as error:
            raise InputError(
                f"{spec.tag}: the Python packages cannot be installed together",
                cause=str(error),
                place=spec.place("pip"),
                fix="change one of these pins, or force one under `overrides`",
            ) from None
    added = [package for name, package in resolved.items() if package.version != versions.get(name)]
    return replace(
        locked,
        installer=installer,
        wheels=lock_wheels(added, session),
        overrides=tuple(sorted(overridden)),
        replaced={p.name: have[p.name].version for p in added if p.name in have},
    )


def _name(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


def _base_versions(spec: ImageSpec, facts: BaseFacts) -> dict[str, str]:
    versions = {}
    for name, distribution in facts.distributions.items():
        try:
            versions[name] = stub_version(distribution.version)
        except InvalidVersion:  # no requirement could be met by it
            continue
    for wanted, supplier in spec.provided.items():
        if supplier not in versions:
            raise InputError(
                f"{spec.tag}: the base has no {supplier} to stand for {wanted}",
                place=spec.place("provided"),
                fix="give the name that `pip list` shows in the base, or remove the entry",
            )
        versions[wanted] = versions[supplier]
    return versions


def _cublas_lift(
    spec: ImageSpec, resolved: Mapping[str, Resolved], target: Target, session: Session
) -> str | None:
    """The lowest cuBLAS wheel that meets the floor, where torch's own does not."""
    for name, package in resolved.items():
        if (
            spec.cublas
            and _CUBLAS.fullmatch(name)
            and package.version not in SpecifierSet(spec.cublas)
        ):
            question = Question([name + spec.cublas], dependencies=False, lowest=True)
            return f"{name}=={solve(question, target, session.host)[name].version}"
    return None
