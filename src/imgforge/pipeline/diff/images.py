"""Measures an image as one side of a comparison."""

import os
import secrets
from collections.abc import Callable, Mapping

from imgforge.cache.network import redact
from imgforge.engine.client import Engine, ImageInfo
from imgforge.engine.container import RESULTS, Job, run
from imgforge.model.hashing import hash_value
from imgforge.model.inventory import Inventory, MissingSection
from imgforge.pipeline.diff.comparing import Side
from imgforge.pipeline.probing import take_inventory
from imgforge.scan.secrets import in_settings

_SALT = secrets.token_hex()  # a mark tells two secrets apart, and confirms no guess
_DEBS = f"dpkg-query -W -f '${{db:Status-Status}} ${{Package}} ${{Version}}\\n' > {RESULTS}/debs"


def of_image(name: str, image: ImageInfo, engine: Engine) -> Side:
    inventory = take_inventory(engine, image.id, {"sections": ["versions", "packages", "cuda"]})
    readers: dict[str, Callable[[], Mapping[str, str]]] = {
        "version": lambda: _versions(inventory),
        "loaded": lambda: _loaded(inventory),
        "python": lambda: inventory["packages"]["versions"],
        "apt": lambda: _debs(image, engine),
        "env": lambda: {key: _shown(key, value) for key, value in image.env.items()},
        "config": lambda: _config(image),
    }
    measured = {}
    for kind, read in readers.items():
        try:
            measured[kind] = {str(key): str(value) for key, value in read().items()}
        except (MissingSection, LookupError, TypeError, AttributeError, ValueError):
            continue
    unknown = tuple(kind for kind in readers if kind not in measured)
    return Side(name, measured=measured, size=image.size, unknown=unknown)


def _versions(inventory: Inventory) -> dict[str, str]:
    """CUDA, cuBLAS, cuDNN and NCCL as the libraries that load report them, and the like."""
    held = inventory["versions"]
    return {name: ", ".join(sorted(set(found))) for name, found in held.items() if found}


def _loaded(inventory: Inventory) -> dict[str, str]:
    """The files tell apart what a three-part version does not."""
    cuda = inventory["cuda"]
    found = [("libcudart", f["version"], f["path"]) for f in cuda["runtime"].get("value", ())]
    for file in cuda["cublas"].get("value", {}).get("files", ()):
        version = (file["owner"] or {}).get("version") or file["header"] or file.get("reported")
        found.append((file["stem"], version, file["path"]))
    loaded: dict[str, list[str]] = {}
    for stem, version, path in found:
        loaded.setdefault(stem, []).append(f"{version or '?'} in {os.path.dirname(path)}")
    return {stem: ", ".join(sorted(copies)) for stem, copies in loaded.items()}


def _debs(image: ImageInfo, engine: Engine) -> dict[str, str]:
    outcome = run(engine, Job(image.id, ["/bin/sh", "-c", _DEBS], timeout=120, user="0"))
    if outcome.exit_code != 0:
        raise MissingSection(outcome.tail(1))
    rows = (line.split() for line in outcome.results["debs"].decode(errors="replace").splitlines())
    return {row[1]: row[2] for row in rows if row[0] == "installed"}


def _shown(key: str, value: str) -> str:
    """A diff gets pasted into pull requests."""
    secret = any(in_settings(f"{key}={value}".encode(errors="replace")))
    return f"(a secret, {hash_value([_SALT, value])[:8]})" if secret else redact(value)


def _config(image: ImageInfo) -> dict[str, str]:
    values = {
        "platform": image.platform,
        "user": image.user,
        "entrypoint": " ".join(image.entrypoint),
    }
    return {name: value for name, value in values.items() if value}
