"""Lifts cuBLAS where the loader finds it: a wheel under PyPI's torch, the toolkit under NGC's."""

import re
from collections.abc import Mapping

from packaging.specifiers import SpecifierSet

from imgforge.lock.base import BaseFacts
from imgforge.lock.session import Session
from imgforge.lock.uv import NoSolution, Question, Resolved, Target, solve
from imgforge.lock.wheels import lock_wheels
from imgforge.model.errors import InputError
from imgforge.model.lock import ToolkitCublas
from imgforge.model.spec import ImageSpec

_WHEEL = re.compile(r"nvidia-cublas(-cu\d+)?")


def wheel_lift(
    spec: ImageSpec, versions: Mapping[str, str], target: Target, session: Session
) -> str | None:
    """An override, if the image would hold a cuBLAS wheel that misses the floor."""
    for name, version in versions.items():
        if spec.cublas and _WHEEL.fullmatch(name) and version not in SpecifierSet(spec.cublas):
            return f"{name}=={_lowest(spec, name, version, target, session).version}"
    return None


def toolkit_lift(
    spec: ImageSpec, facts: BaseFacts, adds_torch: bool, target: Target, session: Session
) -> ToolkitCublas | None:
    """The wheel whose two libraries replace the toolkit's, if those are the ones in use."""
    folder, _, version = facts.cublas.partition("/libcublas.so.")
    torch = facts.distributions.get("torch")
    own_wheel = adds_torch or (torch and any("cublas" in line for line in torch.requires))
    if not spec.cublas or not version or own_wheel or version in SpecifierSet(spec.cublas):
        return None
    major = int(version.partition(".")[0])
    name = f"nvidia-cublas-cu{major}" if major < 13 else "nvidia-cublas"
    [wheel] = lock_wheels([_lowest(spec, name, version, target, session)], session)
    return ToolkitCublas(wheel, folder, version)


def _lowest(spec: ImageSpec, name: str, have: str, target: Target, session: Session) -> Resolved:
    major = have.partition(".")[0]
    wanted = f"{name}{spec.cublas},=={major}.*"
    question = Question([wanted], dependencies=False, lowest=True, indexes=spec.indexes)
    try:
        return solve(question, target, session.host)[name]
    except NoSolution as error:
        raise InputError(
            f"{spec.tag}: cuBLAS {have} cannot be lifted to {spec.cublas} within CUDA {major}",
            cause=str(error),
            place=spec.place("cublas"),
            fix="use a base or a torch of that CUDA major version, or change the range",
        ) from None
