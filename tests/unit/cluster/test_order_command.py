import pytest

from tests.project import Project

ORDER = ("cluster", "order")


@pytest.fixture
def site(tmp_path):
    (tmp_path / "hosts").write_text("spare\nn[1-3] slots=8\n")
    (tmp_path / "topology.conf").write_text("SwitchName=a Nodes=n[1,3]\nSwitchName=b Nodes=n2\n")
    (tmp_path / "hostfile.txt").write_text("old\n")
    project = Project(tmp_path)
    project.env = {"SLURM_CONF": str(tmp_path / "slurm.conf"), "SLURM_JOB_NODELIST": ""}
    return project


def test_the_hostfile_is_replaced_whole_and_json_says_the_same(site):
    with (site.folder / "hostfile.txt").open() as reader:
        result = site.json(*ORDER, "--hosts=hosts")
        assert reader.read() == "old\n"
    written = (site.folder / "hostfile.txt").read_text()
    assert written == "n1 slots=8\nn3 slots=8\nn2 slots=8\nspare\n"
    assert (result["master"], result["unknown"]) == ("n1", ["spare"])
    assert result["hosts"][2] == {"name": "n2", "options": ["slots=8"], "switches": ["b"]}


def test_a_jobs_nodes_go_to_a_command_and_a_link_is_kept(site):
    site.env["SLURM_JOB_NODELIST"] = "n[1-2]"
    (site.folder / "link").symlink_to("hostfile.txt")
    done = site.run(*ORDER, "--command=sed 's/$/ leaf spine/'", "-o", "link")
    assert done.stdout.startswith("n1  spine > leaf\nn2  spine > leaf\n")
    assert (site.folder / "hostfile.txt").read_text() == "n1\nn2\n"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ([], "no nodes are named"),
        (["--hosts=/dev/zero"], "over 16 MiB"),
        (["--nodes=n1", "--command=yes"], "printed over 16 MiB"),
        (["--nodes=n1", "--command=true", "--timeout=nan"], "out of range"),
        (["--nodes=n1", "--topology=hostfile.txt"], "would replace"),
        (["--nodes=n1", "-o", "hosts/below"], "cannot write"),
        # The sleep holds stderr, so this returns only if it was ended too.
        (["--nodes=n1", "--command=sh -c 'sleep 600; true'", "--timeout=0.2"], "no answer"),
    ],
)
def test_bad_input_leaves_the_hostfile(site, options, said):
    assert said in site.run(*ORDER, *options, expect=2, timeout=120).stderr
    assert (site.folder / "hostfile.txt").read_text() == "old\n"


def test_a_file_that_slurm_ignores_is_not_followed(site):
    (site.folder / "topology.yaml").touch()
    assert "scontrol show topology" in site.run(*ORDER, "--nodes=n1", expect=2).stderr
