"""A user's own workload, with an upstream source and a build step."""

import pytest
import yaml

from tests.project import blocking, text_of, with_status
from tests.services.repositories import commit
from tests.standins.containers import shell

SMOKE = """
import pathlib
from demo import results
built = pathlib.Path("built").read_text()
results.report(values=[results.value("built", "edition 1 for 9.0", built)])
results.skip("kernels", "they need a GPU")
"""


@pytest.mark.slow
def test_its_source_is_pinned_unpacked_and_built(project, debian_standin, file_server, tmp_path):
    upstream = file_server.folder / project.tag
    first = commit(upstream, {"EDITION": "edition 1"})
    folder = project.folder / "workloads/mine"
    folder.mkdir(parents=True)
    manifest = {
        "workspace": "team/mine",
        "needs": ["common"],
        "sources": {"vendor": {"git": f"{file_server.url}/{project.tag}/.git", "ref": "main"}},
        "build": [
            "sh",
            "-c",
            'printf "%s" "$(cat vendor/EDITION) for $TORCH_CUDA_ARCH_LIST" >built',
        ],
        "smoke": {
            "command": ["env", "PYTHONPATH=/workspace/common", "python3", "smoke.py"],
            "passes": "values-match",
        },
    }
    (folder / "workload.yaml").write_text(yaml.safe_dump(manifest))
    (folder / "smoke.py").write_text(SMOKE)
    clusters = {"hopper": {"compute": "9.0"}}
    project.write(clusters, base=debian_standin, cluster="hopper", workloads=["mine"])
    project.run("lock")
    assert [file["version"] for file in project.lock["files"]] == [first]
    assert file_server.url not in project.lock_file.read_text()

    second = commit(upstream, {"EDITION": "edition 2"})
    project.env["IMGFORGE_CACHE"] = str(tmp_path / "another-machine")
    [report] = project.json("build", "--locked")
    assert "workload.mine" in with_status(report, "pass")
    assert "workload.mine.kernels" in with_status(report, "skip")
    assert shell(project.image, "ls -A /workspace/team/mine/vendor")[1] == "EDITION\n"

    assert second in project.run("lock", "--upgrade", "source.mine.vendor").stderr
    [report] = project.json("build", expect=1)
    assert blocking(report) == {"workload.mine"}
    assert "edition 2" in text_of(report, "workload.mine")

    project.write(clusters, base=debian_standin, cluster="hopper")
    project.run("lock", "--check", expect=1)
