"""`rdma: {source: doca}`, on a stand-in for the doca-host package."""

import pytest

from tests.project import with_status
from tests.standins import doca, store
from tests.standins.containers import derive, shell
from tests.standins.debs import write_deb
from tests.standins.servers import FileServer


@pytest.mark.slow
def test_only_the_verbs_user_space_is_installed(project, debian_standin, ofed_standin):
    rdma = {"source": "doca", "path": doca.package(project.folder, ofed_standin).name}
    project.write({"roce": {"nic": "mlx5"}}, base=debian_standin, cluster="roce", rdma=rdma)
    [report] = project.json("build")
    assert "rdma.provider" in with_status(report, "pass")
    _, listed = shell(project.image, "dpkg-query -W; find /tmp /usr/share -name 'doca*'")
    assert "perftest\t58mlnx43" in listed
    assert not [name for name in ("doca", "ucx", "openmpi") if name in listed]


def test_the_address_is_derived_for_ubuntu(project, debian_standin, ofed_standin, tmp_path):
    """What is served there is a build for another release, which is refused."""
    folder = tmp_path / "DOCA_v2.9.3/host"
    file = f"doca-host_{doca.VERSION}-ubuntu2404_{store.architecture()}.deb"
    doca.package(folder, ofed_standin, "ubuntu2204").rename(folder / file)
    release = {"os-release": "ID=ubuntu\nVERSION_ID=24.04\n"}
    lines = ["COPY os-release /usr/lib/", "RUN : > /etc/apt/sources.list"]
    with FileServer(tmp_path) as server, derive(debian_standin, lines, release) as base:
        config = tmp_path / "config.yaml"
        config.write_text(f"files:\n  https://www.mellanox.com/downloads/DOCA: {server.url}")
        project.env["IMGFORGE_CONFIG"] = str(config)
        project.write(base=base, rdma={"source": "doca", "version": doca.VERSION})
        error = project.run("lock", expect=2).stderr
    assert "this DOCA is built for ubuntu2204, and the base is ubuntu24.04" in error


def test_what_cannot_serve_is_explained(project, debian_standin):
    project.write(base=debian_standin, rdma={"source": "doca", "version": doca.VERSION})
    assert "give the doca-host .deb's `url`" in project.run("lock", expect=2).stderr
    other = write_deb(project.folder, "other", "1", {})
    with derive(debian_standin, ["RUN : > /etc/apt/sources.list"]) as base:
        project.write(base=base, rdma={"source": "doca", "path": other.name})
        assert "not a doca-host package" in project.run("lock", expect=2).stderr
