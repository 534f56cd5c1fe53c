"""Sets up a run that uses the engine."""

from collections.abc import Sequence

from imgforge.lock.session import Session
from imgforge.matrix import load, select
from imgforge.model.spec import ImageSpec, Matrix
from imgforge.pipeline.project import Project
from imgforge.pipeline.runner import Runner
from imgforge.pipeline.tenants import move_in


def start(
    matrix: Matrix, patterns: Sequence[str], session: Session, gpus: bool | None
) -> tuple[Runner, Sequence[ImageSpec]]:
    """`native` is the engine's platform here, which for a remote engine may not be this host's."""
    specs = select(matrix, patterns)
    if any(spec.native and spec.platform != session.engine.platform for spec in specs):
        matrix = load(matrix.path, session.engine.platform)
        specs = select(matrix, patterns)
    move_in(matrix, session.store)
    return Runner(Project(matrix), session, gpus), specs
