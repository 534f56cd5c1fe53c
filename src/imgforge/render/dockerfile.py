"""A spec and its lock as a Dockerfile."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import PurePosixPath

import jinja2

from imgforge.model.bundled import bundled
from imgforge.model.lock import Lock
from imgforge.model.spec import ImageSpec, OwnFile, Workload
from imgforge.render import quoting
from imgforge.render.packages import apt_requests, wheel_layers


def workspace(workload: Workload) -> str:
    return str(PurePosixPath("/workspace", workload.workspace))


def own_file(number: int, file: OwnFile) -> str:
    """Its place in the context. The name is kept for a target that is a folder."""
    return f"files/{number}/{file.source.name}"


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(bundled("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.filters.update(
        shell=quoting.shell,
        quoted=quoting.quoted,
        key=quoting.key,
        variable=quoting.variable,
        json=quoting.json_list,
        paths=quoting.paths,
    )
    environment.globals.update(workspace=workspace, own_file=own_file)
    return environment.get_template("Dockerfile.j2")


def render_dockerfile(spec: ImageSpec, lock: Lock | None) -> str:
    """With no lock, the same steps marked as unpinned."""
    return _template().render(
        spec=spec,
        lock=lock,
        **(_pinned(lock) if lock else _unpinned(spec)),
    )


def _pinned(lock: Lock) -> Mapping[str, object]:
    base = lock.base
    layers = wheel_layers(lock.python.wheels)
    return {
        "base": base.name if base.local else f"{base.name}@{base.digest}",
        "user": base.user,
        "python": lock.python.executable,
        "apt": {step: _named(lock, step) for step, debs in lock.apt.steps.items() if debs},
        "pip": {name: [f"{w.name}=={w.version}" for w in layer] for name, layer in layers.items()},
        "plugin_folders": sorted({str(PurePosixPath(f).parent) for f in lock.apt.plugin_files}),
    }


def _named(lock: Lock, step: str) -> Sequence[str]:
    """The packages that a step asked for. Their dependencies are listed in the lock alone."""
    asked = {name.partition("=")[0].rstrip("?") for name in lock.apt.requested.get(step, ())}
    return [f"{deb.name}={deb.version}" for deb in lock.apt.steps[step] if deb.name in asked]


def _unpinned(spec: ImageSpec) -> Mapping[str, object]:
    requests = apt_requests(spec, has_python=spec.base.kind != "bootstrap")
    requirements = [*spec.pip, *spec.overrides]
    return {
        "base": spec.base.name,
        "user": "",
        "python": "python3",
        "apt": {step: [n for n in names if "?" not in n] for step, names in requests.items()},
        "pip": {"small": requirements} if requirements else {},
        "plugin_folders": (),
    }
