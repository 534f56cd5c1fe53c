"""The recipe of a source build: its builder's steps, and then the compile."""

from dataclasses import replace
from typing import Literal

from imgforge.model.lock import LockedBuild
from imgforge.model.spec import ImageSpec
from imgforge.render.dockerfile import build_env, render_compile
from imgforge.render.recipe import Recipe, recipe


def compilation(
    spec: ImageSpec, build: LockedBuild, goal: Literal["wheel", "metadata"] = "wheel"
) -> Recipe:
    """Nothing that sets cells apart enters it, but for what decides the wheel."""
    builder = recipe(ImageSpec("builder", spec.base, spec.platform), build.builder)
    archive = build.archive
    text = render_compile(builder.dockerfile, build, goal, build_env(spec, build))
    return replace(
        builder, dockerfile=text, locked={**builder.locked, f"source/{archive.file}": archive}
    )
