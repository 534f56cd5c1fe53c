"""Debian 12 with Python, pip and a C and C++ toolchain, bootstrapped because nothing is pulled."""

import tempfile
from pathlib import Path

from tests.standins import store

PACKAGES = "ca-certificates,g++,gcc,make,perl,python3,python3-dev,python3-pip"
OPTIONS = (
    "--variant=apt",
    f"--include={PACKAGES}",
    "--dpkgopt=force-unsafe-io",
    "--dpkgopt=path-exclude=/usr/share/doc/*",
    "--dpkgopt=path-exclude=/usr/share/locale/*",
    '--aptopt=Acquire::Languages "none"',
    '--aptopt=Acquire::Retries "3"',
    "bookworm",
)
CHANGES = (
    "ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    'CMD ["bash"]',
    f"LABEL {store.LABEL}=1",
)


def image():
    return store.kept_image("debian", store.recipe_hash(*OPTIONS, *CHANGES), _build)


def _build(repository, tag):
    with tempfile.TemporaryDirectory(dir=store.folder()) as scratch:
        tarball = Path(scratch) / "root.tar"
        store.run_on_host("mmdebstrap", *OPTIONS, tarball)
        store.api().import_image_from_file(str(tarball), repository, tag, changes=list(CHANGES))
    store.api().inspect_image(f"{repository}:{tag}")  # a failed import raises nothing itself
