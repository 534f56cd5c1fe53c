"""The vendors' downloads: the RDMA stack and the NCCL plugin."""

import re
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from imgforge.cache.download import Wanted, fetch
from imgforge.lock.session import Session
from imgforge.model.errors import InputError
from imgforge.model.lock import Artifact
from imgforge.model.platforms import MACHINES
from imgforge.model.spec import Download, ImageSpec

_OFED_HOME = "https://content.mellanox.com/ofed"
_DOCA_HOME = "https://www.mellanox.com/downloads/DOCA"
_DOCA_BUILD = r"\d+\.\d+\.\d+-\d+-\d+\.\d+"


def needs_file(spec: ImageSpec, name: str) -> bool:
    if name == "rdma":
        return spec.rdma.source in ("mlnx-ofed", "doca")
    return spec.nccl_plugin is not None


def resolve_file(spec: ImageSpec, name: str, base_os: str, session: Session) -> Artifact:
    """`name` is the matrix key: "rdma" or "nccl_plugin"."""
    download = stated_download(spec, name) or Download(
        url=_vendor_url(spec, _vendor_file(spec, base_os))
    )
    url = _url(download)
    file = re.sub(r"[^\w.+-]|^\W", "_", unquote(PurePosixPath(urlsplit(url).path).name), flags=re.A)
    if name == "nccl_plugin" and not file.endswith(".deb"):
        raise InputError(
            f"the NCCL plugin {file} is not a Debian package",
            place=spec.place(name),
            fix="give a .deb; copy a bare library in with `files`",
        )
    if name == "rdma" and file.endswith(".deb") != (spec.rdma.source == "doca"):
        raise InputError(
            f"{file} is not a download of source: {spec.rdma.source}",
            place=spec.place(name),
            fix="give the doca-host .deb with source: doca, or the .tgz with source: mlnx-ofed",
        )
    wanted = Wanted(file, (session.host.file_mirror(url),), download.sha256)
    [blob] = fetch(session.store, [wanted], session.progress)
    stated = spec.rdma.version if name == "rdma" else None
    version = stated or next(iter(file.split("_")[1:2]), "") or "unknown"
    return Artifact(name, version, file, blob.size, blob.sha256, index="file")


def file_url(spec: ImageSpec, artifact: Artifact) -> str:
    download = stated_download(spec, artifact.name)
    return _url(download) if download else _vendor_url(spec, artifact.file)


def stated_download(spec: ImageSpec, name: str) -> Download | None:
    return spec.rdma.download if name == "rdma" else spec.nccl_plugin


def _url(download: Download) -> str:
    return download.path.as_uri() if download.path else download.url or ""


def _vendor_file(spec: ImageSpec, base_os: str) -> str:
    version = spec.rdma.version or ""
    if spec.rdma.source == "mlnx-ofed":
        return f"MLNX_OFED_LINUX-{version}-{base_os}-{MACHINES[spec.platform]}.tgz"
    # The name of a build for Debian holds a point release, which the base does not decide.
    if not re.fullmatch(_DOCA_BUILD, version) or not base_os.startswith("ubuntu"):
        raise InputError(
            f"{spec.tag}: the address of DOCA {version} for {base_os} cannot be derived",
            cause="that takes an Ubuntu base, and the whole version from the doca-host file's name",
            place=spec.place("rdma"),
            fix="write the version like 3.2.1-044000-25.10, or give the doca-host .deb's `url`",
        )
    return f"doca-host_{version}-{base_os.replace('.', '')}_{spec.platform.split('/')[1]}.deb"


def _vendor_url(spec: ImageSpec, file: str) -> str:
    if spec.rdma.source == "doca":
        return f"{_DOCA_HOME}/DOCA_v{(spec.rdma.version or '').partition('-')[0]}/host/{file}"
    return f"{_OFED_HOME}/MLNX_OFED-{spec.rdma.version}/{file}"
