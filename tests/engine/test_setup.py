"""The Makefile and its scripts, in a copy of them and with state of their own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.services import distribution

ROOT = Path(__file__).parents[2]
RECORDER = """#!/bin/sh
exec .venv/bin/python -c 'import json, sys; print(json.dumps(sys.argv[1:]))' "$@"
"""


class Checkout:
    """Its .venv counts as current, and holds an imgforge that only prints its arguments."""

    def __init__(self, folder, engine):
        self.root, self.state = folder / "a checkout", folder / "some state"
        shutil.copytree(ROOT / "scripts", self.root / "scripts")
        for name in ("Makefile", "pyproject.toml", "constraints.txt"):
            shutil.copy(ROOT / name, self.root)
        (self.root / ".venv/bin").mkdir(parents=True)
        for name, text in {
            "python": f'#!/bin/sh\nexec "{sys.executable}" "$@"\n',
            "imgforge": RECORDER,
        }.items():
            (self.root / ".venv/bin" / name).write_text(text)
            (self.root / ".venv/bin" / name).chmod(0o755)
        hidden = ("TAG", "REGISTRY", "MAKEFLAGS", "MAKELEVEL")
        self.env = {name: value for name, value in os.environ.items() if name not in hidden}
        self.env["IMGFORGE_STATE"] = str(self.state)
        if engine.host:
            self.env["DOCKER_HOST"] = engine.host
        self.shell("{ pwd; cat pyproject.toml constraints.txt; } | cksum >.venv/stamp-dev")

    def run(self, *command):
        return subprocess.run(
            command, cwd=self.root, env=self.env, capture_output=True, text=True, timeout=300
        )

    def shell(self, line, *wrapper):
        return self.run(*wrapper, "bash", "-c", f"source scripts/lib/common.sh; {line}")

    def build_arguments(self, *variables):
        result = self.run("make", "image", *variables)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)


@pytest.fixture
def checkout(tmp_path, engine):
    checkout = Checkout(tmp_path, engine)
    yield checkout
    assert checkout.run("make", "clean").returncode == 0


def test_the_scripts_pass_shellcheck():
    scripts = [ROOT / ".ci/run", *filter(Path.is_file, (ROOT / "scripts").iterdir())]
    shell = [path for path in scripts if path.read_text().startswith("#!/usr/bin/env bash")]
    result = subprocess.run(
        ["shellcheck", "-ax", *shell], cwd=ROOT, capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stdout


def test_no_tag_gives_an_example(checkout):
    result = checkout.run("make", "image")
    assert result.returncode != 0
    assert "make image TAG=" in result.stderr


def test_tag_and_registry_stay_text(checkout):
    text = "-a * 'b\" $(shell echo c) `echo d`; $HOME"
    assert checkout.build_arguments("TAG=train") == ["build", "--relock-missing", "--", "train"]
    assert checkout.build_arguments(f"TAG={text}", f"REGISTRY={text}")[2:] == [
        "--push",
        f"--repository={text}",
        "--",
        text,
    ]
    assert not checkout.state.exists()  # an engine answered, so none was started


def test_an_edit_to_the_project_makes_the_venv_stale(checkout):
    ask = "need_python() { echo refilling; exit; }; need_venv runtime"
    assert checkout.shell(ask).stdout == ""
    (checkout.root / "pyproject.toml").write_text("")
    assert checkout.shell(ask).stdout == "refilling\n"


def test_the_slow_tests_name_the_tools_that_they_lack_at_once(checkout, tmp_path):
    (checkout.root / "tests").mkdir()
    calls = [f"tool({name!r})" for name in ("absent", "cached", "sort")]
    (checkout.root / "tests/test_it.py").write_text("\n".join(calls))
    (checkout.root / ".test_cache/tools/some/bin").mkdir(parents=True)
    (checkout.root / ".test_cache/tools/some/bin/cached").touch()
    (tmp_path / "bin").mkdir()
    for name in ("bash", "cksum", "cut", "dirname", "grep", "sort"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    result = checkout.run("env", f"PATH={tmp_path}/bin", "scripts/test")
    assert result.returncode == 2
    assert "the slow tests need absent\n" in result.stderr and "micromamba" in result.stderr


def test_the_local_registry_starts_stops_and_is_deleted(checkout):
    def start():
        option = checkout.build_arguments("TAG=train", "REGISTRY=local")[3]
        return option.removeprefix("--repository=").removesuffix("/imgforge")

    address = start()
    assert address.startswith("127.0.0.1:") and distribution.answers(address)
    assert start() == address
    checkout.run("make", "stop")
    assert not distribution.answers(address)
    assert (checkout.state / "registry").exists()
    assert distribution.answers(start())
    checkout.run("make", "clean")
    assert not checkout.state.exists()


def test_what_is_not_ours_is_neither_stopped_nor_deleted(checkout):
    (checkout.state / "engine").mkdir(parents=True)
    with subprocess.Popen(["sleep", "300"]) as bystander:
        (checkout.state / "engine/pid").write_text(str(bystander.pid))
        checkout.run("make", "clean")
        ended = bystander.poll()
        bystander.kill()
    assert ended is None
    assert (checkout.state / "engine/pid").exists()


def test_with_no_engine_and_no_privileges_the_command_is_printed(checkout):
    checkout.env["DOCKER_HOST"] = f"unix://{checkout.root.parent}/absent"
    result = checkout.shell("can_install() { false; }; need_engine")
    assert result.returncode == 2
    assert "no container engine answers" in result.stderr and "fix: sudo " in result.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root starts an engine")
def test_with_no_engine_root_gets_a_private_one(checkout):
    checkout.env["DOCKER_HOST"] = f"unix://{checkout.root.parent}/absent"
    # In a network namespace of its own, it cannot disturb the engine that the other tests use.
    result = checkout.shell('need_engine; echo "$DOCKER_HOST"', "unshare", "--net")
    assert "starting a private one" in result.stderr and result.returncode == 0, result.stderr
    checkout.env["DOCKER_HOST"] = result.stdout.strip()
    assert checkout.shell("engine_answers").returncode == 0
    checkout.run("make", "stop")
    assert checkout.shell("engine_answers").returncode != 0
    assert not Path(result.stdout.strip().removeprefix("unix://")).parent.exists()
    assert (checkout.state / "engine/data").exists()
    checkout.run("make", "clean")
    assert not checkout.state.exists()
