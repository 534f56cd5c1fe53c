"""The workflow that `init` writes, and this repository's."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.project import ROOT, Project
from tests.services.repositories import commit
from tests.services.tools import tool

TEMPLATE = ROOT / "templates/project/github"


def step(name, folder, **settings):
    env = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "RUNNER_TEMP": str(folder),
        "IMGFORGE_MATRIX": "matrix.yaml",
        **{key: str(value) for key, value in settings.items()},
    }
    command = ["bash", TEMPLATE / "imgforge.sh", name]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("source", ["", "imgforge", "imgforge==0.1.0"])
def test_imgforge_is_never_installed_by_name(source, tmp_path):
    done = step("install", tmp_path, IMGFORGE_SOURCE=source, PIP_NO_INDEX=1)
    assert done.returncode == 2 and "IMGFORGE_SOURCE" in done.stderr


def test_the_jobs_token_goes_to_no_other_registry(tmp_path):
    (tmp_path / "imgforge").symlink_to(sys.prefix)
    (tmp_path / "matrix.yaml").write_text("repository: 127.0.0.1:1/train")
    done = step("login", tmp_path, GITHUB_ENV="env", GITHUB_ACTOR="a", JOB_TOKEN="token")
    assert (done.returncode, done.stderr) == (0, "")  # a login there would have failed
    assert (tmp_path / "env").read_text() == "DESTINATION=127.0.0.1:1/train\n"


def test_the_summary_shows_the_locks_that_changed(tmp_path):
    lock = (ROOT / "images/debian12-torch2.3/lock.json").read_text()
    for tag in ("one", "two"):
        (tmp_path / "images" / tag).mkdir(parents=True)
        (tmp_path / "images" / tag / "lock.json").write_text(lock)
    matrix = "version: 1\nimages: {one: {base: {bootstrap: debian12}}, two: {extends: one}}"
    commit(tmp_path, {"matrix.yaml": matrix})
    commit(tmp_path, {"images/two/lock.json": lock.replace('"2.3.0"', '"2.3.1"')})
    done = step("diff", tmp_path, GITHUB_STEP_SUMMARY="summary")
    summary = (tmp_path / "summary").read_text()
    assert done.returncode == 0, done.stderr
    assert "2.3.1" in summary and ":two" in summary and ":one" not in summary


def test_this_repository_runs_the_jobs_that_users_get():
    own = (ROOT / ".github/workflows/images.yml").read_text()
    own = own.replace("templates/project/github/", ".github/")
    own = own.replace(" && vars.IMGFORGE_REPOSITORY != ''", "")
    theirs = (TEMPLATE / "workflows/images.yml").read_text()
    assert yaml.safe_load(own)["jobs"] == yaml.safe_load(theirs)["jobs"]


@pytest.mark.slow
@pytest.mark.parametrize("matrix", ["matrix.yaml", 'a "${{ b }}": #c.yaml'])
def test_actionlint_and_shellcheck_pass_them(matrix, tmp_path):
    Project(tmp_path).run("-f", matrix, "init")
    assert shutil.which("shellcheck"), "actionlint would skip the scripts"
    files = [tmp_path / ".github/workflows/images.yml", *ROOT.glob(".github/workflows/*.yml")]
    subprocess.run([tool("actionlint"), *files], check=True, timeout=120)
    subprocess.run(["shellcheck", tmp_path / ".github/imgforge.sh"], check=True, timeout=120)
