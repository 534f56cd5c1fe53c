"""Picks images by the tags and globs of a command line."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from imgforge.matrix.problems import Problems, suggest
from imgforge.model.errors import InputError, Place
from imgforge.model.spec import ImageSpec, Matrix


def select(matrix: Matrix, patterns: Sequence[str]) -> tuple[ImageSpec, ...]:
    """The images that match any pattern, in the matrix's order. No patterns means all."""
    if not patterns:
        return matrix.images
    tags = [spec.tag for spec in matrix.images]
    chosen: set[str] = set()
    problems = Problems()
    for pattern in patterns:
        found = [tag for tag in tags if fnmatchcase(tag, pattern)]
        chosen.update(found)
        if not found:
            of_entry = [spec.tag for spec in matrix.images if spec.name == pattern]
            fix = suggest(pattern, of_entry or tags)
            place = Place(matrix.path.name)
            problems.add(InputError(f"no tag matches {pattern!r}", fix=fix, place=place))
    problems.raise_any()
    return tuple(spec for spec in matrix.images if spec.tag in chosen)
