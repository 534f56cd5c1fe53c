"""A stand-in for NVIDIA's doca-host package: a repository of packages under /usr/share.

Its pool holds the packages of the MLNX_OFED stand-in, so the code is Debian 12's rdma-core. The
real one also has signed package lists and a source entry for apt, which imgforge does not read.
"""

import tarfile
from pathlib import PurePosixPath

from tests.standins.debs import write_deb

VERSION = "2.9.3-021000-24.10"


def package(folder, ofed_tarball, system="debian125"):
    pool = f"usr/share/doca-host-{VERSION}-{system}/repo/pool"
    with tarfile.open(ofed_tarball) as tar:
        files = {
            f"{pool}/{PurePosixPath(member.name).name}": tar.extractfile(member).read()
            for member in tar
            if member.name.endswith(".deb")
        }
    return write_deb(folder, "doca-host", f"{VERSION}-{system}", files)
