"""imgforge as a user gets it: installed in an environment of its own, away from the checkout."""

import os
import shutil
import subprocess
import sys

import pytest
from uv import find_uv_bin

from tests.project import ROOT


def run(*command, cwd):
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr[-4000:] + done.stdout[-4000:]
    return done.stdout


def from_wheel(folder):
    run(find_uv_bin(), "build", "--system-certs", "--out-dir", folder / "dist", ROOT, cwd=folder)
    [wheel] = (folder / "dist").glob("*.whl")
    return wheel


def from_git(folder):
    """A repository of the working tree, so that what is not yet committed is tested too."""
    source = folder / "source"
    for name in ("src", "templates", "workloads"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, source)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for arguments in (("init", "-q"), ("add", "-A"), (*identity, "commit", "-qm", "all")):
        run("git", *arguments, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("source", [from_wheel, pytest.param(from_git, marks=pytest.mark.slow)])
def test_init_and_build(source, project, tmp_path, monkeypatch):
    uv, environment = find_uv_bin(), tmp_path / "environment"
    run(uv, "venv", "--python", sys.executable, environment, cwd=tmp_path)
    run(
        uv,
        "pip",
        "install",
        "--system-certs",
        "--python",
        environment,
        source(tmp_path),
        cwd=tmp_path,
    )
    monkeypatch.setenv("PATH", f"{environment / 'bin'}{os.pathsep}{os.environ['PATH']}")

    run("imgforge", "init", cwd=project.folder)
    matrix = project.folder / "matrix.yaml"
    matrix.write_text(matrix.read_text().replace("starter:", f"{project.tag}:"))
    assert f"{project.tag} passed" in run("imgforge", "build", cwd=project.folder)
    assert f"{project.tag} passed" in run("make", "image", f"TAG={project.tag}", cwd=project.folder)
    assert project.lock_file.exists()
    assert "workloads" in run(
        "imgforge", "-f", ROOT / "matrix.yaml", "list", "--json", cwd=tmp_path
    )
