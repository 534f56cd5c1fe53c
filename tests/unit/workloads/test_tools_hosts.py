import runpy
from types import SimpleNamespace

import pytest

from tests.project import ROOT

SCRIPT = "tools/get_rdma_order_by_ip.sh"
tool = SimpleNamespace(**runpy.run_path(str(ROOT / "workloads/tools/order_hosts.py")))

SLURM = """\
# Two spines, whose leaves alternate
SwitchName=leaf1 Nodes=gpu[01-02]
switchname=leaf2 nodes=gpu03,\\
  LinkSpeed=400
SwitchName=leaf3 Nodes=gpu[04,09-10]
SwitchName=east Switches=leaf[1,3]
SwitchName=west Switches=leaf2
SwitchName=core Switches=east,west
"""
SCONTROL = """\
SwitchName=east Level=1 LinkSpeed=1 Nodes=gpu[01-02,04,09-10] Switches=leaf[1,3]
SwitchName=leaf1 Level=0 LinkSpeed=1 Nodes=gpu[01-02]
SwitchName=leaf2 Level=0 LinkSpeed=1 Nodes=gpu03
SwitchName=leaf3 Level=0 LinkSpeed=1 Nodes=gpu[04,09-10]
"""
TABLE = 'gpu[01,02] 1 east\ngpu03;1;west\n"gpu04","3","east"\ngpu[09-10]\t3\teast\n'
SPREADSHEET = """\
Spine,Note,Host,Leaf
east,"new, not burnt in",gpu[01-02],1
west,,gpu03,1
,,,
east,in rack 2,"gpu04,gpu10",3
"""
HOSTS = "gpu10\nspare\ngpu03\ngpu02\ngpu04\ngpu01\n"
ORDERED = ["gpu10", "gpu04", "gpu02", "gpu01", "gpu03", "spare"]


def ordered(hosts, topology, names=""):
    parsed = tool.parse_hosts(hosts, "hosts"), tool.parse_topology(topology, "topology")
    return tool.hostfile(tool.order(*parsed, tool.parse_aliases(names)).hosts).splitlines()


@pytest.mark.parametrize("topology", [SLURM, SCONTROL, TABLE, SPREADSHEET])
def test_leaves_under_one_spine_are_together(topology):
    assert ordered(HOSTS, topology) == ORDERED


def test_blocks_count_as_leaves():
    blocks = "BlockName=b1 Nodes=n[1,3]\nBlockName=b2 Nodes=n2\nBlockSizes=2"
    assert ordered("n[1-3]", blocks) == ["n1", "n3", "n2"]


def test_addresses_are_found_by_their_names_and_keep_their_options():
    names = "10.0.0.1 gpu01.example\n10.0.0.3 x gpu03 # moved"
    hosts = "10.0.0.1 slots=8\n10.0.0.3\nGPU02.example"
    assert ordered(hosts, SLURM, names) == ["10.0.0.1 slots=8", "GPU02.example", "10.0.0.3"]


def test_ranges_keep_their_width_and_multiply():
    assert tool.expand("a,r[1-2]n[09-10]", "") == ["a", "r1n09", "r1n10", "r2n09", "r2n10"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\r\n", "\r", "  # Malmö\n\n"])
def test_lists_as_editors_save_them(encoding, newline):
    assert ordered(tool.decode(HOSTS.replace("\n", newline).encode(encoding)), SLURM) == ORDERED


@pytest.mark.parametrize(
    ("hosts", "topology", "said"),
    [
        ("# none", SLURM, "hosts: it names no host"),
        ("a\n10.0.0.300", SLURM, "hosts:2: '10.0.0.300' is not a host"),
        ("a b", SLURM, "hosts:1: 'a b' is not a host"),
        ("a\nb\nA", SLURM, "hosts:3: A is also at hosts:1"),
        ("n[1-", SLURM, "do not pair"),
        ("n[4-1]", SLURM, "not a rising range"),
        ("n[1-99999999999]", SLURM, "over 1,000,000 names"),
        ("a", "a leaf\nb", "topology:2: 'b' has no switch"),
        ("a", "SwitchName=s Node=a", "describes no switch"),
        ("a", "SwitchName=s Switches=gone", "there is no switch gone"),
        ("a", "SwitchName=l Nodes=a\nSwitchName=s Switches=l,s", "topology:2: s is below itself"),
    ],
)
def test_bad_input_is_placed(hosts, topology, said):
    with pytest.raises(tool.InputError, match=said):
        ordered(hosts, topology)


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
        (["--command", "./absent"], "did not start"),
        (["--command", "sleep 60", "--timeout", "0.1"], "no answer in 0.1 s"),
        (["--command", "echo other leaf"], "knows no host"),
    ],
)
def test_nothing_is_written_without_a_topology(workspace, folder, options, said):
    assert said in workspace.run(SCRIPT, "ip_eth0.txt", *options, cwd=folder, expect=2).stderr
    assert not (folder / "hostfile.txt").exists()


def test_a_dry_run_and_the_usage(workspace, folder):
    done = workspace.run(SCRIPT, "ip_eth0.txt", "--topology=topology.conf", cwd=folder, DRY_RUN=1)
    assert "order_hosts.py ip_eth0.txt" in done.stdout
    assert not (folder / "hostfile.txt").exists()
    assert "usage:" in workspace.run(SCRIPT, expect=2).stderr
