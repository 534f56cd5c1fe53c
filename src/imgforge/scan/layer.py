"""What one layer holds that should not ship."""

import io
import re
import tarfile
from collections.abc import Iterator
from typing import Any

from imgforge.scan import secrets
from imgforge.scan.tar import ZSTD, open_tar

LARGEST_FILE = 1 << 20  # credentials are small
ROOTLESS_IDS = 65535
MOST_FOUND = 200
_SETTINGS = re.compile(
    r"/(pip\.conf|uv\.toml|\.pypirc|\.npmrc|\.condarc|\.git-credentials|\.gitconfig|\.git/config"
    r"|\.env|\.bash_history|\.bashrc|\.profile|\.s3cfg|\.docker/config\.json|\.aws/credentials"
    r"|\.kube/config|\.ngc/config|direct_url\.json|requirements[\w-]*\.txt)$"
    r"|^/etc/(environment$|profile\.d/|apt/(sources\.list|apt\.conf))"
)
_NETRC = re.compile(r"/[._]netrc$|^/etc/apt/auth\.conf")
# Published packages carry sample keys and tokens in their code, tests and documents.
_PACKAGED = re.compile(
    r"/(site-packages|dist-packages|node_modules|pkgs)/|^/usr/(lib|share|include)/"
)
_SAMPLE = re.compile(
    r"test|example|sample|/docs?/|\.(pyc?|pyi|h|hpp|cuh|js|ts|map|md|rst|html|p[ml]|pod|mo|gz)$|/METADATA$",
    re.I,
)


def scan_layer(stream: io.BufferedReader) -> dict[str, Any]:
    zstd = stream.peek(4).startswith(ZSTD)
    found: list[list[str]] = []
    owners: dict[int, str] = {}
    with open_tar(stream) as layer:
        while member := layer.next():
            path = "/" + member.name.removeprefix("./").lstrip("/")
            owner = max(member.uid, member.gid)
            if owner > ROOTLESS_IDS and len(owners) < MOST_FOUND:
                owners.setdefault(owner, path)
            if member.isfile() and 0 < member.size <= LARGEST_FILE and len(found) < MOST_FOUND:
                found += [[path, kind] for kind in dict.fromkeys(_secrets(path, layer, member))]
    return {"secrets": found, "owners": sorted(map(list, owners.items())), "zstd": zstd}


def is_packaged(path: str) -> bool:
    """Whether a file came with a package, as opposed to recording how it was installed."""
    return bool(_PACKAGED.search(path)) and not path.endswith("/direct_url.json")


def _secrets(path: str, layer: tarfile.TarFile, member: tarfile.TarInfo) -> Iterator[str]:
    packaged = is_packaged(path)
    if packaged and _SAMPLE.search(path):
        return
    file = layer.extractfile(member)
    if not file or b"\0" in (head := file.read(8192)):
        return
    text = head + file.read()
    netrc = bool(_NETRC.search(path))
    if not packaged and (netrc or _SETTINGS.search(path)):
        yield from secrets.in_settings(text, netrc=netrc)
    else:
        yield from secrets.known_forms(text)
