"""Building and verifying from Python."""

import pytest

import imgforge
from tests import api_examples


@pytest.mark.slow
def test_the_example_builds_and_then_judges_for_another_cluster(project, debian_standin):
    project.write(base=debian_standin)
    done = api_examples.run(project, api_examples.BUILDING)
    assert f"{project.tag}: verifying" in done.stdout and not done.stderr
    assert "fail rdma." in done.stdout
    assert "passed these checks before" in project.run("build", "--locked").stderr


def test_an_error_about_one_image_is_its_outcome(project, capfd):
    base = {"bootstrap": "debian12"}
    project.write(base=base, others={f"{project.tag}-b": {"base": base}})
    matrix = imgforge.load(project.folder / "matrix.yaml")
    [outcome] = imgforge.build(matrix, locked=True)
    assert not outcome.passed and "--locked" in outcome.error
    assert len(imgforge.build(matrix, locked=True, keep_going=True)) == 2
    assert capfd.readouterr() == ("", "")
