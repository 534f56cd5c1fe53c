"""Exported files, read by the tools that a cluster reads them with."""

import io
import json
import os
import re
import shutil
import subprocess
import tarfile
import tempfile

import pytest

from imgforge.model.reference import Reference
from tests.services import distribution
from tests.services.tools import tool

pytestmark = pytest.mark.slow

ENV = {
    "NCCL_IB_HCA": "^=mlx5_0:1,mlx5_1",
    "NCCL_DEBUG_FILE": "/tmp/a b/%h $HOME `id` \\n é 'x\" ;#",
    "BRACED": "${HOME}/x",
    "QUOTED": '"both"',
    "EMPTY": "",
}
WEIGHTS = bytes(range(256)) * 8192


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


@pytest.fixture
def image(project, engine):
    """The host's shell and `env`, and a file that root does not own."""
    programs = {"bin/sh": shutil.which("sh"), "usr/bin/env": shutil.which("env")}
    linked = re.findall(r"(/\S+) \(0x", output("ldd", *programs.values()).decode())
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w", dereference=True) as archive:
        for inside, outside in {**programs, **{path[1:]: path for path in linked}}.items():
            archive.add(outside, inside)
        member = tarfile.TarInfo("opt/weights")
        member.uid, member.gid, member.mode, member.size = 1234, 4321, 0o640, len(WEIGHTS)
        archive.addfile(member, io.BytesIO(WEIGHTS))
        member = tarfile.TarInfo(f"opt/{'long-é' * 30}")
        member.type, member.linkname = tarfile.LNKTYPE, "opt/weights"
        member.uid, member.gid, member.mode = 1234, 4321, 0o640
        archive.addfile(member)
    plain = f"{project.image}-plain"
    engine.api.import_image_from_data(data.getvalue(), *plain.split(":"))
    container = engine.api.create_container(
        plain, ["/usr/bin/env"], environment=ENV, working_dir="/opt", volumes=["/my data"]
    )["Id"]
    engine.api.commit(container, *project.image.split(":"))
    engine.api.remove_container(container, v=True)
    return project.image


def holds_the_files(path, *options):
    assert output("unsquashfs", *options, "-cat", path, "opt/weights") == WEIGHTS
    listing = output("unsquashfs", *options, "-lln", path).decode()
    assert len(re.findall(r"-rw-r----- 1234/4321 .*/opt/(weights|long-é)", listing)) == 2
    assert ".dockerenv" not in listing


def test_a_sqsh_holds_the_files_and_the_environment(project, image):
    path = project.json("export", image, "--format=sqsh")["path"]
    holds_the_files(path)
    environment, rc, fstab = (
        output("unsquashfs", "-cat", path, f"etc/{name}").decode()
        for name in ("environment", "rc", "fstab")
    )
    lines = set(environment.splitlines())
    assert {f"{name}={ENV[name]}" for name in ("NCCL_IB_HCA", "NCCL_DEBUG_FILE", "EMPTY")} <= lines
    assert {"BRACED=$${IMGFORGE_NEVER_SET}{HOME}/x", 'QUOTED="""both"""'} <= lines
    assert fstab.split()[1] == r"/my\040data"
    assert b"PWD=/opt\n" in output("sh", "-c", rc, "rc", env={})
    assert output("sh", "-c", rc, "rc", "echo", "a  b") == b"a  b\n"


def test_a_sif_holds_the_files_and_the_environment(project, image, tmp_path):
    apptainer = tool("apptainer")
    project.env["PATH"] = f"{os.environ['PATH']}:{os.path.dirname(apptainer)}"
    path = project.json("export", image, "--format=sif")["path"]
    (tmp_path / "files").write_bytes(output(apptainer, "sif", "dump", "1", path))
    holds_the_files(tmp_path / "files")
    # As on a cluster, by an ordinary user.
    user = {"user": 65534, "group": 65534, "extra_groups": []} if os.getuid() == 0 else {}
    with tempfile.TemporaryDirectory() as home:
        os.chmod(home, 0o777)
        command = [apptainer, "run", "--containall", "--unsquash", shutil.copy(path, home)]
        env = {"PATH": project.env["PATH"], "HOME": home, "APPTAINER_CONFIGDIR": home}
        started = output(*command, env=env, cwd=home, **user)
    assert {f"{name}={value}" for name, value in ENV.items()} <= set(started.decode().splitlines())


def test_an_oci_archive_keeps_the_config_digest(project, engine, image, tmp_path):
    config = engine.config_digest(engine.inspect(image))
    with distribution.serving(tmp_path / "registry") as server:
        name = Reference(server.address, "train", "v1")
        engine.tag(image, name)
        pinned = name.with_digest(engine.push(name))
        for known in (name, image):
            engine.remove(str(known))
        first = project.json("export", name, "--format=oci")
        engine.remove(str(pinned))
        assert project.json("export", name, "--format=oci") == {**first, "reused": True}
        assert not engine.inspect(config)
    assert config[7:19] in first["path"] and not first["reused"]
    source = f"oci-archive:{first['path']}"
    assert json.loads(output("skopeo", "inspect", "--raw", source))["config"]["digest"] == config
    output(
        "skopeo", "--insecure-policy", "copy", source, f"dir:{tmp_path}/copy"
    )  # checks each blob


def test_a_missing_tool_and_an_unbuilt_tag_are_named(project, image):
    project.write(base={"bootstrap": "debian12"})
    refused = project.run("export", project.tag, "--format=oci", expect=1)
    assert f"imgforge build {project.tag}" in refused.stderr
    project.env["PATH"] = str(project.folder)
    assert "squashfs-tools" in project.run("export", image, "--format=sqsh", expect=3).stderr
    assert "Apptainer" in project.run("export", image, "--format=sif", expect=3).stderr
    assert not list(project.folder.glob(f"*{project.tag}*[!k]"))  # but for lock files
