"""An image as one file system."""

import tarfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import docker.errors

from imgforge.engine.client import Engine, engine_errors
from imgforge.engine.orphans import owned
from imgforge.engine.streams import reader


@contextmanager
def flattened(engine: Engine, image: str) -> Iterator[tarfile.TarFile]:
    """The files of a container that never starts, to be read once from start to end."""
    with engine_errors(f"export the files of {image}"):
        container = engine.api.create_container(
            image, entrypoint=["/none"], labels=owned(), use_config_proxy=False
        )["Id"]
        try:
            with tarfile.open(fileobj=reader(engine.api.export(container)), mode="r|") as archive:
                yield archive
        finally:
            with suppress(docker.errors.NotFound):
                engine.api.remove_container(container, v=True, force=True)


def run_settings(engine: Engine, image: str) -> Mapping[str, Any]:
    """The `config` object of its config: Env, Entrypoint, Cmd, WorkingDir, Volumes and Labels."""
    with engine_errors(f"inspect {image}"):
        data = engine.api.inspect_image(image)  # type: ignore[no-untyped-call]
    keys = ("Env", "Entrypoint", "Cmd", "WorkingDir", "Volumes", "Labels")
    return {key: value for key in keys if (value := (data.get("Config") or {}).get(key))}
