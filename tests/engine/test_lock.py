"""Locking, against the real apt of a base and an index of the test's own."""

import pytest


def test_pins_stay_until_they_are_upgraded(project, indexed, debian_standin):
    indexed.add("alpha", "1.0", ["beta"])
    indexed.add("beta", "1.0")
    project.write(base=debian_standin, pip=["alpha"])
    project.run("lock", "--check", expect=1)
    project.run("build", "--locked", expect=2)
    project.run("lock")
    for name in ("alpha", "beta", "gamma"):
        indexed.add(name, "2.0", ["beta"] if name == "alpha" else [])

    project.write(base=debian_standin, pip=["alpha"], env={"A": "1"})
    project.run("lock", "--check")
    project.write(base=debian_standin, pip=["alpha", "gamma"])
    assert "python" in project.run("build", "--locked", expect=2).stderr
    assert "+ python gamma 2.0" in project.run("lock").stderr
    assert project.wheels == {"alpha": "1.0", "beta": "1.0", "gamma": "2.0"}

    project.run("lock", "--upgrade", "Beta")
    assert project.wheels == {"alpha": "1.0", "beta": "2.0", "gamma": "2.0"}
    project.run("lock", "--upgrade")
    assert project.wheels["alpha"] == "2.0"
    project.run("lock", "--upgrade", "absent", expect=2)
    assert "127.0.0.1" not in project.lock_file.read_text()


def test_the_hosts_constraints_stay_out_of_a_lock(project, indexed, debian_standin, tmp_path):
    indexed.add("alpha", "1.0")
    indexed.add("alpha", "2.0")
    (tmp_path / "cap.txt").write_text("alpha<2")
    project.env = {
        "PIP_INDEX_URL": indexed.url,
        "UV_DEFAULT_INDEX": "",
        "UV_CONSTRAINT": str(tmp_path / "cap.txt"),
        "PIP_CONSTRAINT": str(tmp_path / "cap.txt"),
    }
    project.write(base=debian_standin, pip=["alpha"])
    project.run("lock")
    assert project.wheels == {"alpha": "2.0"}


def test_cells_with_equal_inputs_are_resolved_once(project, indexed, debian_standin):
    indexed.add("alpha", "1.0")
    twin = {"extends": project.tag, "env": {"A": "1"}}
    project.write(base=debian_standin, pip=["alpha"], others={f"{project.tag}-twin": twin})
    assert project.run("lock").stderr.count("resolving Python") == 1
    assert len(list(project.folder.glob("images/*/lock.json"))) == 2


def test_a_conflict_is_explained_at_its_line(project, indexed, debian_standin):
    indexed.add("alpha", "1.0", ["beta<2"])
    indexed.add("beta", "2.0")
    project.write(base=debian_standin, pip=["alpha", "beta==2.0"])
    error = project.run("lock", expect=2).stderr
    assert "matrix.yaml:" in error and "beta<2" in error and "fix:" in error
    assert not project.lock_file.exists()


def test_an_unknown_debian_package_is_named(project, debian_standin):
    project.write(base=debian_standin, apt=["hello=0.0.1"])
    error = project.run("lock", expect=2).stderr
    assert "matrix.yaml:" in error and "'0.0.1' for 'hello'" in error


@pytest.mark.tool_fault("vanished-input")
def test_a_download_with_another_checksum_is_refused(project, debian_standin, file_server):
    (file_server.folder / "other.deb").write_bytes(b"something else")
    plugin = {"url": f"{file_server.url}/other.deb", "sha256": "0" * 64}
    project.write(base=debian_standin, nccl_plugin=plugin)
    assert "other.deb" in project.run("lock", expect=1).stderr
