"""The vendors' downloads: the RDMA stack and the NCCL plugin."""

import re
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from imgforge.cache.download import Wanted, fetch
from imgforge.lock.session import Session
from imgforge.model.errors import InputError
from imgforge.model.lock import Artifact
from imgforge.model.spec import Download, ImageSpec

MACHINES = {"linux/amd64": "x86_64", "linux/arm64": "aarch64"}
_OFED_HOME = "https://content.mellanox.com/ofed"


def needs_file(spec: ImageSpec, name: str) -> bool:
    return spec.rdma.source == "mlnx-ofed" if name == "rdma" else spec.nccl_plugin is not None


def resolve_file(spec: ImageSpec, name: str, base_os: str, session: Session) -> Artifact:
    """`name` is the matrix key: "rdma" or "nccl_plugin"."""
    download = _stated(spec, name)
    if download is None:
        build = f"MLNX_OFED_LINUX-{spec.rdma.version}-{base_os}-{MACHINES[spec.platform]}"
        download = Download(url=_vendor_url(spec, f"{build}.tgz"))
    url = _url(download)
    file = re.sub(r"[^\w.+-]|^\W", "_", unquote(PurePosixPath(urlsplit(url).path).name), flags=re.A)
    if name == "nccl_plugin" and not file.endswith(".deb"):
        raise InputError(
            f"the NCCL plugin {file} is not a Debian package",
            place=spec.place(name),
            fix="give a .deb; copy a bare library in with `files`",
        )
    [blob] = fetch(session.store, [Wanted(file, (url,), download.sha256)], session.progress)
    stated = spec.rdma.version if name == "rdma" else None
    version = stated or next(iter(file.split("_")[1:2]), "") or "unknown"
    return Artifact(name, version, file, blob.size, blob.sha256, index="file")


def file_url(spec: ImageSpec, artifact: Artifact) -> str:
    download = _stated(spec, artifact.name)
    return _url(download) if download else _vendor_url(spec, artifact.file)


def _stated(spec: ImageSpec, name: str) -> Download | None:
    return spec.rdma.download if name == "rdma" else spec.nccl_plugin


def _url(download: Download) -> str:
    return download.path.as_uri() if download.path else download.url or ""


def _vendor_url(spec: ImageSpec, file: str) -> str:
    return f"{_OFED_HOME}/MLNX_OFED-{spec.rdma.version}/{file}"
