import pytest

SCRIPT = "tools/get_rdma_order_by_ip.sh"
SLURM = """\
SwitchName=leaf1 Nodes=gpu[01-02]
SwitchName=leaf2 Nodes=gpu03
SwitchName=leaf3 Nodes=gpu[04,09-10]
SwitchName=east Switches=leaf[1,3]
"""
HOSTS = "gpu10\nspare\ngpu03\ngpu02\ngpu04\ngpu01\n"
ORDERED = ["gpu10", "gpu04", "gpu02", "gpu01", "gpu03", "spare"]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "ip_eth0.txt").write_text(HOSTS)
    (tmp_path / "topology.conf").write_text(SLURM)
    return tmp_path


def test_the_script_finds_slurms_file(workspace, folder):
    done = workspace.run(SCRIPT, "ip_eth0.txt", cwd=folder, SLURM_CONF=folder / "slurm.conf")
    assert (folder / "hostfile.txt").read_text().split() == ORDERED
    assert "the master is gpu10" in done.stdout
    assert "put last: spare" in done.stderr


def test_a_command_is_given_the_hosts(workspace, folder):
    by_parity = "sed -n -e 's/.*[024]$/& even/p' -e 's/.*[13]$/& odd/p'"
    workspace.run(SCRIPT, "ip_eth0.txt", "--command", by_parity, cwd=folder)
    expected = ["gpu10", "gpu02", "gpu04", "gpu03", "gpu01", "spare"]
    assert (folder / "hostfile.txt").read_text().split() == expected


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--topology", "absent"], "give --topology FILE or --command"),
        (["--command", "false"], "exited with status 1"),
        (["--command", "true"], "puts no host under a switch"),
        (["--command", "./absent"], "did not start"),
        (["--command", "sleep 60", "--timeout", "0.1"], "no answer in 0.1 s"),
        (["--command", "echo other leaf"], "knows no host"),
    ],
)
def test_nothing_is_written_without_a_topology(workspace, folder, options, said):
    assert said in workspace.run(SCRIPT, "ip_eth0.txt", *options, cwd=folder, expect=2).stderr
    assert not (folder / "hostfile.txt").exists()


def test_a_name_that_the_terminal_cannot_show(workspace, folder):
    (folder / "table").write_text("gpu01 机房", encoding="utf-8")
    options = ("ip_eth0.txt", "--topology=table")
    done = workspace.run(SCRIPT, *options, cwd=folder, PYTHONIOENCODING="ascii")
    assert r"gpu01  \u673a\u623f" in done.stdout


def test_a_dry_run_and_the_usage(workspace, folder):
    done = workspace.run(SCRIPT, "ip_eth0.txt", "--topology=topology.conf", cwd=folder, DRY_RUN=1)
    assert "order_hosts.py ip_eth0.txt" in done.stdout
    assert not (folder / "hostfile.txt").exists()
    assert "usage:" in workspace.run(SCRIPT, expect=2).stderr
