"""`cluster nccl` for real, on gloo: in the image, between network namespaces, and under Slurm."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from imgforge.model.reference import Reference
from tests.project import Project, blocking, text_of, with_status
from tests.services import distribution
from tests.services.hosts import hosts
from tests.services.slurm import slurm
from tests.standins import kubectl, node_docker, ranks_image
from tests.waiting import wait_until

pytestmark = pytest.mark.slow

LABEL = f"imgforge-test-{secrets.token_hex(4)}"
BRIEF = ("--backend=gloo", "--iterations=2", "--timeout=240")
ENDLESS = ("--backend=gloo", "--cluster=cpu", "--sizes=4M", "--iterations=10000000")


@pytest.fixture(scope="module")
def site(engine, public_image, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nccl")
    with hosts(folder / "hosts") as made:
        path = node_docker.install(folder / "bin", engine, LABEL)
        for _ in range(3):
            made.add({"PATH": path})
        yield made


@pytest.fixture
def user(tmp_path, engine):
    made = Project(tmp_path)
    profiles = {"cpu": {"nic": "none"}, "fast": {"nic": "none", "floors": {"all_reduce": 0.01}}}
    profiles["loopback"] = {"nic": "none", "env": {"NCCL_SOCKET_IFNAME": "lo"}}
    profiles["data"] = {"nic": "none", "launch": {"mounts": {"/data": str(tmp_path / "disk")}}}
    made.write(clusters=profiles, base={"bootstrap": "debian12"})
    yield made
    assert containers(engine) == []


def containers(engine):
    return [each["Id"] for each in engine.api.containers(all=True, filters={"label": LABEL})]


def on(site, image, count=2):
    nodes = ",".join(host.name for host in site.all[:count])
    return ("cluster", "nccl", image, f"--nodes={nodes}", f"--ssh-config={site.ssh_config}")


def sent(host):
    return int(host.sh("cat /sys/class/net/eth0/statistics/tx_bytes"))


def test_ranks_talk_between_two_hosts(site, user, public_image):
    before = [sent(host) for host in site.all[:2]]
    arguments = (*BRIEF, "--cluster=cpu", "--ranks=2", "--sizes=64K:4M", "--chart=out.svg")
    [result] = user.json(*on(site, public_image), *arguments)
    assert with_status(result, "skip") == {"fabric.transport"}
    assert "4 rank(s) on 2 host(s)" in text_of(result, "fabric.run")
    for name in ("all_reduce", "alltoall"):
        assert [p["size"] >> 10 for p in result["curves"][name]] == [64, 256, 1024, 4096]
    assert all(sent(host) - was > 40 << 20 for host, was in zip(site.all, before, strict=False))
    assert not result["on_fabric"]
    assert (user.folder / "out.svg").read_text().count("<circle") == 8
    assert site[0].processes() == site[1].processes() == []


def test_bisecting_finds_the_host_with_a_throttled_link(site, user, public_image):
    site[1].sh("tc qdisc add dev eth0 root tbf rate 32mbit burst 64k latency 200ms")
    try:
        arguments = (*BRIEF, "--cluster=fast", "--sizes=1M", "--bisect")
        [result] = user.json(*on(site, public_image, 3), *arguments, expect=1)
    finally:
        site[1].sh("tc qdisc del dev eth0 root")
    assert blocking(result) == {"fabric.all-reduce", "fabric.bisect"}
    assert result["checks"][-1]["subject"] == "node002"


@pytest.mark.parametrize("blow", ["rank dies", "rank hangs", "we are killed"])
def test_a_run_in_full_flow_ends_everywhere(site, user, public_image, engine, blow):
    before = sent(site[1])
    patience = 45 if blow == "rank hangs" else 600
    line = [sys.executable, "-m", "imgforge", *on(site, public_image), *ENDLESS, "--json"]
    with subprocess.Popen(
        [*line, f"--timeout={patience}"], cwd=user.folder, stdout=subprocess.PIPE
    ) as process:
        try:
            wait_until(lambda: sent(site[1]) - before > 8 << 20 or process.poll())
            if blow == "we are killed":
                process.kill()
                wait_until(lambda: not containers(engine) and not site[1].processes())
                return
            number = signal.SIGKILL if blow == "rank dies" else signal.SIGSTOP
            site[1].sh(f"kill -{number:d} {rank_on(site[1])}")
            [result] = json.loads(process.communicate(timeout=200)[0])
        finally:
            process.kill()
    assert process.returncode == 1 and blocking(result) == {"fabric.run"}
    expected = "rank 1 ended with signal 9" if blow == "rank dies" else "the ranks hang"
    assert expected in text_of(result, "fabric.run")
    assert site[0].processes() == site[1].processes() == []


def rank_on(host):
    """The process that holds gloo's connections there."""
    lines = [line for line in host.sh("ss -Htnp").splitlines() if "sshd" not in line]
    return lines[0].partition("pid=")[2].partition(",")[0]


def test_what_a_node_lacks_is_named(site, user, public_image):
    [result] = user.json(*on(site, "localhost/absent:1"), *BRIEF, "--cluster=cpu", expect=1)
    assert "docker pull localhost/absent:1" in text_of(result, "fabric.run")
    [result] = user.json(*on(site, public_image), "--cluster=cpu", "--timeout=240", expect=1)
    assert "has no GPU" in text_of(result, "fabric.run")


def test_a_missing_mount_is_named_and_not_made(site, user, public_image, tmp_path):
    [result] = user.json(*on(site, public_image), *BRIEF, "--cluster=data", expect=1)
    assert "Docker did not start" in text_of(result, "fabric.run")
    assert str(tmp_path / "disk") in text_of(result, "fabric.run")
    assert not (tmp_path / "disk").exists()


def test_in_docker_with_the_result_attached(site, user, engine, tmp_path):
    """The push leaves the engine knowing the image's digest, as a pull does."""
    (tmp_path / "disk").mkdir()
    with distribution.serving(tmp_path / "registry") as server:
        name = Reference(server.address, "train", "v1")
        line = (*on(site, str(name)), "--cluster=data", "--ranks=8", "--timeout=240", "--attach")
        ranks_image.make(engine, name)
        try:
            engine.api.push(name.repository, name.tag)
            [result] = user.json(*line)
            [shown] = user.json("inspect", name)
            newer = distribution.put_image(server.address)
            [stale] = user.json(*line, expect=1)
        finally:
            engine.remove(str(name))
    assert result["on_fabric"] and result["image"] == shown["image"]
    assert [each["curves"] for each in shown["fabric"]] == [result["curves"]]
    assert f"docker pull {newer}" in text_of(stale, "fabric.run") and not stale["curves"]


def test_under_slurm(user, engine, public_image):
    with tempfile.TemporaryDirectory() as folder, slurm(Path(folder)) as cluster:
        user.env = cluster.env | ({"DOCKER_HOST": engine.host} if engine.host else {})
        where = ("--via=srun", f"--nodes={cluster.node}", "--cluster=loopback")
        arguments = ("cluster", "nccl", public_image, *where, *BRIEF, "--ranks=2", "--sizes=1M")
        [result] = user.json(*arguments)
        assert "2 rank(s) on 1 host(s)" in text_of(result, "fabric.run")
        assert result["curves"].keys() == {"all_reduce", "alltoall"}
        wait_until(lambda: not cluster.jobs())


def test_in_pods_with_the_result_attached(user, public_image, tmp_path):
    """Each pod's `python3` is the image's, and the pods claim to run a tiny published image."""
    inner = tmp_path / "pod"
    inner.mkdir()
    run = f"{shutil.which('docker')} run --rm -i --net=host --label={LABEL} {public_image}"
    (inner / "python3").write_text(f'#!/bin/sh\nexec {run} python3 "$@"\n')
    (inner / "python3").chmod(0o755)
    with distribution.serving(tmp_path / "registry") as server:
        image = distribution.put_image(server.address)
        env = {"PATH": f"{inner}:{os.environ['PATH']}"}
        pods = [kubectl.pod(name, str(image), str(image), env) for name in ("a", "b")]
        where = (f"--kubeconfig={kubectl.install(tmp_path, pods)}", "--namespace=train")
        user.env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", **server.env}
        arguments = (*where, *BRIEF, "--cluster=loopback", "--sizes=1M", "--attach")
        [result] = user.json("cluster", "nccl", image.with_tag("v1"), *arguments)
        [shown] = user.json("inspect", image)
    assert result["hosts"] == ["a", "b"] and result["image"] == shown["image"]
    assert shown["fabric"][0]["curves"] == result["curves"] and shown["reports"] == []
