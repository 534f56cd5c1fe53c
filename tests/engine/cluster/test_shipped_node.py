"""The doctor and the ordering of hosts, as a small built image carries them."""

import json
import shutil

import pytest

from tests.project import ROOT, Project, blocking, text_of
from tests.services import distribution
from tests.standins.containers import derive, shell

pytestmark = pytest.mark.slow


def write(project, gid_index):
    env = {"NCCL_IB_GID_INDEX": gid_index, "NCCL_IB_HCA": "^it's $HOME \\ <<EOF"}
    site = {"gpu": "h20", "nic": "none", "nodes": {"gpus": 8}, "env": env}
    project.write(
        {"site": site},
        base={"bootstrap": "debian12"},
        cluster="site",
        # The scripts alone: the workload would bring matplotlib.
        files={"/workspace/tools": "tools", "/workspace/common": "common"},
        waivers=[
            {"check": "nccl.library", "reason": "torch would make the image large"},
            {"check": "nccl.env", "reason": "the value is there for its quotes"},
        ],
    )


@pytest.fixture(scope="module")
def built(engine, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("node"))
    for name in ("tools", "common"):
        shutil.copytree(ROOT / "workloads" / name, project.folder / name)
    write(project, "3")
    try:
        project.run("build")
        yield project
    finally:
        if engine.inspect(project.image):
            engine.remove(project.image)


def test_the_doctor_misses_the_gpus_whoever_runs_it_and_wherever(built):
    decoys = {f"tmp/{name}.py": "raise SystemExit(9)" for name in ("json", "imgforge", "runpy")}
    with derive(built.image, ["USER 4321", "ENV PYTHONPATH=/tmp", "WORKDIR /tmp"]) as image:
        status, output = shell(image, "imgforge-doctor --json", decoys)
    assert status == 1, output
    [report] = json.loads(output)
    assert report["cluster"] == "site"
    assert any("GPU" in text_of(report, name) for name in blocking(report))


def test_the_profile_keeps_its_text_and_no_package_is_hidden(built):
    profile = json.loads(shell(built.image, "cat /etc/imgforge/cluster.json")[1])
    assert (profile["gpus"], profile["env"]["NCCL_IB_HCA"]) == (8, "^it's $HOME \\ <<EOF")
    assert "No module named 'imgforge'" in shell(built.image, "python3 -c 'import imgforge'")[1]


def test_the_doctor_says_so_when_python_was_removed(built):
    status, output = shell(built.image, "rm /usr/bin/python3; imgforge-doctor")
    assert status == 2 and "has no /usr/bin/python3" in output


def test_the_script_orders_hosts_with_the_images_code(built):
    files = {"tmp/hosts": "n[1-3]", "tmp/table": "n[1,3] a\nn2 b"}
    script = "cd /tmp; /workspace/tools/get_rdma_order_by_ip.sh hosts --topology table >log"
    assert shell(built.image, f"{script}; cat hostfile.txt", files) == (0, "n1\nn3\nn2\n")


def test_a_rebuild_and_a_plain_context_have_the_code(engine, built, tmp_path):
    built.run("fetch", "--context", tmp_path / "context")
    assert (tmp_path / "context/node/imgforge/node/doctor.py").is_file()
    with distribution.serving(tmp_path / "registry") as server:
        repository = f"{server.address}/train"
        built.run("build", "--push", "--repository", repository)
        result = Project(tmp_path / "stranger").json("rebuild", f"{repository}:{built.tag}")
    try:
        assert "usage: imgforge-doctor" in shell(result["image"], "imgforge-doctor --help")[1]
    finally:
        engine.remove(result["image"])


def test_a_changed_variable_changes_the_last_layer_alone(engine, built):
    before = engine.inspect(built.image)
    with derive(built.image, ["LABEL kept=1"]):  # its removal takes the untagged old image too
        write(built, "1")
        built.run("build", "--locked")
    after = engine.inspect(built.image)
    assert after.layers[:-1] == before.layers[:-1] and after.layers[-1] != before.layers[-1]
    assert '"NCCL_IB_GID_INDEX": "1"' in shell(built.image, "cat /etc/imgforge/cluster.json")[1]
