"""What follows when one image of the matrix builds on another."""

from collections.abc import Sequence
from dataclasses import replace

from imgforge.lock.inputs import stale_parts
from imgforge.model.expectation import Expectation
from imgforge.model.lock import Lock
from imgforge.model.spec import ImageSpec, Matrix
from imgforge.pipeline.project import Project
from imgforge.render.recipe import recipe


def parent_of(matrix: Matrix, spec: ImageSpec) -> ImageSpec | None:
    if spec.base.kind != "image":
        return None
    return next(other for other in matrix.images if other.tag == spec.base.name)


def with_parents(matrix: Matrix, specs: Sequence[ImageSpec]) -> list[ImageSpec]:
    """These and all that they build on, each after its parent."""
    tags = {spec.tag for spec in specs}
    for spec in reversed(matrix.images):
        if spec.tag in tags and spec.base.kind == "image":
            tags.add(spec.base.name)
    return [spec for spec in matrix.images if spec.tag in tags]


def parent_lock(
    project: Project, spec: ImageSpec, lock: Lock, *, private: bool = False
) -> Lock | None:
    """The parent's up-to-date lock, if it gives the image that `lock` was resolved on.

    With `private`, a lock that `--relock-missing` made for this machine counts too.
    """
    parent = parent_of(project.matrix, spec)
    if parent is None:
        return None
    for folder in (project.folder(parent), *([project.private_folder(parent)] if private else ())):
        found = project.read_lock(folder)
        if (
            found
            and not stale_parts(parent, found)
            and lock.base.digest == f"sha256:{recipe(parent, found).fingerprint}"
            and (not found.base.cell or parent_lock(project, parent, found, private=private))
        ):
            return found
    return None


def inherit(project: Project, spec: ImageSpec, lock: Lock, expected: Expectation) -> Expectation:
    """Adds what the parents decided. Their layers are scanned as the image's own."""
    while (parent := parent_of(project.matrix, spec)) and (
        found := parent_lock(project, spec, lock, private=True)
    ):
        spec, lock = parent, found
        expected = replace(
            expected,
            base_layers=lock.base.layers,
            base_steps=lock.base.steps,
            overrides=tuple(sorted({*expected.overrides, *lock.python.overrides})),
            provided={**lock.python.provided, **expected.provided},
            plugin_files=expected.plugin_files or lock.apt.plugin_files,
        )
    return expected
