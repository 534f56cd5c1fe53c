"""Writes a recipe out as a build context, with nothing in it that the recipe does not name."""

import os
import shutil
import zipfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from imgforge.cache.store import Store
from imgforge.model.errors import InputError
from imgforge.render.recipe import Copied, Recipe
from imgforge.render.unpack import unpack_debs


def write_context(
    recipe: Recipe, store: Store, folder: Path, built: Mapping[str, Path] | None = None
) -> None:
    """Every locked file is hashed again on its way in. `built` holds the compiled wheels."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "Dockerfile").write_text(recipe.dockerfile, encoding="utf-8")
    with ThreadPoolExecutor(4) as pool:
        sources = pool.map(lambda a: store.verified(a.sha256, a.file), recipe.locked.values())
        for name, source in zip(recipe.locked, sources, strict=True):
            _link(source, folder / name)
    for name, source in (built or {}).items():
        _link(source, folder / name)
    for name, item in recipe.copied.items():
        _copy(item, folder / name)
    if installer := recipe.lock.python.installer:
        _extract_uv(store.verified(installer.sha256, installer.file), folder / "tools" / "uv")
    if debs := recipe.lock.apt.steps.get("base"):
        unpack_debs([store.path(deb.sha256) for deb in debs], folder / "unpacked.tar")


def _link(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, target)
    except OSError:  # another file system, or another user's file
        shutil.copy2(source, target)


def _copy(item: Copied, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if item.link:
        target.symlink_to(item.link)
        return
    if item.source.is_dir():
        target.mkdir(exist_ok=True)
    else:
        shutil.copyfile(item.source, target)
    target.chmod(item.mode)


def _extract_uv(wheel: Path, target: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if name.endswith(".data/scripts/uv")]
        if not names:
            raise InputError(
                "the locked installer holds no uv", fix="run `imgforge lock --upgrade uv`"
            )
        with archive.open(names[0]) as source, target.open("wb") as file:
            shutil.copyfileobj(source, file)
    target.chmod(0o755)
