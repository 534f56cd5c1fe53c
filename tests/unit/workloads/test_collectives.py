import os
import runpy
import shlex
import shutil
import signal
import subprocess
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.project import ROOT
from tests.waiting import wait_until

SCRIPT = "run_nccl_test.sh"
table = SimpleNamespace(**runpy.run_path(str(ROOT / "workloads/collectives/collectives/table.py")))

# As sshd does, it gives the command a session and an environment of its own, and no signals.
SSH_STANDIN = """#!/bin/bash
exec setsid --fork --wait env -i PATH="$PATH" bash -c "${@: -1}"
"""
TORCHRUN_STANDIN = """#!/bin/bash
printf '%s\\n' $$ "$NCCL_NOTE" > "$NCCL_FOLDER/partial$NODE_RANK"
mv "$NCCL_FOLDER/partial$NODE_RANK" "$NCCL_FOLDER/node$NODE_RANK"
until [[ -s $NCCL_FOLDER/end$NODE_RANK ]]; do sleep 0.05; done
exit "$(< "$NCCL_FOLDER/end$NODE_RANK")"
"""


def executable(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


@pytest.fixture
def hostfile(tmp_path):
    path = tmp_path / "hostfile.txt"
    path.write_text("# by topology\na.invalid slots=8\n\nb.invalid\r\nc.invalid")
    return path


@pytest.fixture
def own(workspace, tmp_path):
    """A workspace that a test may change."""
    return replace(workspace, folder=Path(shutil.copytree(workspace.folder, tmp_path / "own")))


def after(words, flag):
    return [words[place + 1] for place, word in enumerate(words) if word == flag]


def test_sizes_are_binary():
    assert [table.size(text) for text in ("8", "4k", "128M", "4G")] == [
        8,
        1 << 12,
        1 << 27,
        1 << 32,
    ]
    assert list(table.sizes(8, 512, 4)) == [8, 32, 128, 512]


@pytest.mark.parametrize(
    ("operation", "row"),
    [
        ("all_reduce", "8000000 2000000 float sum -1 1000.0 8.00 14.00 0 20000 0.40 0.70 3"),
        ("alltoall", "8000000 250000 float none -1 1000.0 8.00 7.00 0 20000 0.40 0.35 3"),
    ],
)
def test_a_row_on_eight_ranks(operation, row):
    assert table.row(operation, 8_000_000, 8, [(0.001, 0), (0.02, 3)]).split() == row.split()


@pytest.mark.parametrize(("average", "ending"), [(90, "90 OK"), (89, "89 FAILED")])
def test_the_footer_fails_wrong_values_and_under_nine_tenths_of_the_floor(average, ending):
    assert table.footer(2, average, 100).splitlines()[:2] == [
        "# Out of bounds values : 2 FAILED",
        f"# Avg bus bandwidth    : {ending}",
    ]


def test_one_host_needs_no_hostfile(workspace):
    [words] = workspace.printed(SCRIPT, 1, "8:128M", 4, RANKS=8, DEVICE="cpu")
    assert {"--nproc_per_node=4", "--nnodes=1", "--device=cpu"} < set(words)
    assert words[-3:] == ["--operation=alltoall", "--min-bytes=8", "--max-bytes=128M"]


def test_without_mpi_the_other_hosts_are_started_over_ssh(workspace, hostfile):
    first, *others = workspace.printed(SCRIPT, 0, "4G", 24, RANKS=8, HOSTFILE=hostfile, SSH_PORT=23)
    assert {"NODE_RANK=0", "NODES=3", "MASTER_ADDR=a.invalid", "--max-bytes=4G"} < set(first)
    assert [words[-2] for words in others] == ["b.invalid", "c.invalid"]
    for node, words in enumerate(others, 1):
        assert after(words, "-p") == ["23"]
        assert set(shlex.split(words[-1])) ^ set(first) == {"NODE_RANK=0", f"NODE_RANK={node}"}


def test_compiled_programs_run_under_mpirun(own, hostfile):
    program = own.folder / "nccl-tests/build/alltoall_perf"
    executable(program, "")
    (program.parent / "mpirun").symlink_to("/opt/mpi/bin/mpirun")
    env = {"RANKS": 8, "HOSTFILE": hostfile, "NCCL_IB_TC": 160, "OTHER": 1}
    [words] = own.printed(SCRIPT, 1, "128M", 16, **env)
    assert words[0] == "/opt/mpi/bin/mpirun"
    assert after(words, "-np") + after(words, "-H") == ["16", "a.invalid:8,b.invalid:8"]
    assert sorted(after(words, "-x")) == ["NCCL_IB_TC", "PATH"]
    assert words[-9:] == [str(program), "-b", "128M", "-e", "128M", "-f", "2", "-g", "1"]
    for choice in ({"PROGRAM": "torch"}, {"DEVICE": "cpu"}):
        [words] = own.printed(SCRIPT, 1, "128M", 8, **env, **choice)
        assert "torch.distributed.run" in words


@pytest.mark.parametrize(
    ("arguments", "env", "reason"),
    [
        ("0 4G", {}, "usage:"),
        ("2 4G 8", {}, "no operation"),
        ("0 4GB 8", {}, "not a size"),
        ("0 4G:1M 8", {}, "4G is more than 1M"),
        ("0 4G 0", {}, "not a number of GPUs"),
        ("0 4G 12", {}, "do not fill hosts of 8"),
        ("0 4G 32", {}, "lists 3"),
        ("0 4G 16", {"HOSTFILE": "absent"}, "list them in absent"),
        ("0 4G 8", {"PROGRAM": "nccl-tests"}, "can compile them"),
    ],
)
def test_bad_arguments(workspace, hostfile, arguments, env, reason):
    env = {"RANKS": 8, "HOSTFILE": hostfile, "DRY_RUN": 1, **env}
    assert reason in workspace.run(SCRIPT, *arguments.split(), expect=2, **env).stderr


@pytest.mark.parametrize(("text", "reason"), [("a\n-v\n", "not a host"), ("a\na\n", "a twice")])
def test_a_bad_hostfile(workspace, hostfile, text, reason):
    hostfile.write_text(text)
    done = workspace.run(SCRIPT, 0, 8, 2, expect=2, cwd=hostfile.parent, RANKS=1, DRY_RUN=1)
    assert reason in done.stderr


@pytest.mark.parametrize(
    ("ending", "status"),
    [({0: 0, 1: 0, 2: 0}, 0), ({2: 5}, 1), (signal.SIGTERM, 143), (signal.SIGKILL, -9)],
    ids=["all-finish", "one-fails", "terminated", "killed"],
)
def test_no_hosts_ranks_outlive_the_script(workspace, hostfile, tmp_path, ending, status):
    executable(tmp_path / "bin/ssh", SSH_STANDIN)
    executable(tmp_path / "bin/python3", TORCHRUN_STANDIN)
    note = "it's $HOME; *"
    env = {"RANKS": "1", "NCCL_FOLDER": str(tmp_path), "NCCL_NOTE": note, "TMPDIR": str(tmp_path)}
    env["PATH"] = f"{tmp_path}/bin:{os.environ['PATH']}"
    nodes = [tmp_path / f"node{node}" for node in range(3)]
    script = subprocess.Popen(
        [workspace.folder / SCRIPT, "0", "8", "3"], cwd=tmp_path, env=env, stdout=subprocess.PIPE
    )
    try:
        wait_until(lambda: all(node.exists() for node in nodes))
        pids, notes = zip(*(node.read_text().splitlines() for node in nodes), strict=True)
        assert notes == (note,) * 3
        if isinstance(ending, dict):
            for node, code in ending.items():
                (tmp_path / f"end{node}").write_text(str(code))
        else:
            script.send_signal(ending)
        script.communicate(timeout=60)
        assert script.returncode == status
        wait_until(lambda: not any(Path("/proc", pid).exists() for pid in pids))
    finally:
        script.kill()
        for node in range(3):
            (tmp_path / f"end{node}").write_text("0")


@pytest.fixture
def toolkit(tmp_path):
    """A stand-in for what the build looks for, with some of the targets that CUDA 13.0 lists."""
    home = tmp_path / "toolkit"
    executable(home / "bin/nvcc", "#!/bin/sh\nprintf 'compute_%s\\n' 75 80 89 90 100 120\n")
    executable(home / "bin/mpirun", "")
    executable(home / "include/nccl.h", "")
    executable(home / "include/mpi.h", "#define OPEN_MPI 1\n")
    return {"CUDA_HOME": home, "NCCL_HOME": home, "MPI_HOME": home, "CXX": "gcc"}


@pytest.mark.parametrize(
    ("wanted", "targets"),
    [
        ("9.0", "sm_90 compute_90"),
        ("7.0;10.0 8.9+PTX", "sm_89 sm_100 compute_100"),
        ("", "sm_75 sm_80 sm_90 sm_100 sm_120 compute_120"),
    ],
)
def test_the_build_compiles_for_the_gpus_that_nvcc_knows(workspace, toolkit, wanted, targets):
    make, *_ = workspace.printed("nccl-tests/build.sh", TORCH_CUDA_ARCH_LIST=wanted, **toolkit)
    [gencode] = [word for word in make if word.startswith("NVCC_GENCODE=")]
    assert [flag.split("code=")[-1] for flag in gencode.split()] == targets.split()
    assert "MPI=1" in make


def smoke(own, expect):
    executable(own.folder / "nccl-tests/try", '#!/bin/sh\nexec python3 -B smoke.py "$@"\n')
    result = own.folder / "result.json"
    done = own.run("nccl-tests/try", expect=expect, PYTHONPATH="../common", IMGFORGE_RESULT=result)
    return done.stderr if expect else result.read_text()


def test_a_base_that_cannot_compile_builds_and_says_so(own, toolkit):
    (toolkit["MPI_HOME"] / "include/mpi.h").write_text("#define MPICH 1\n")
    assert "no Open MPI" in own.run("nccl-tests/build.sh", **toolkit).stdout
    said = smoke(own, expect=0)
    assert "skipped" in said
    assert "no Open MPI" in said


def test_the_smoke_test_wants_programs_that_link_an_mpi_that_is_there(own):
    build = own.folder / "nccl-tests/build"
    executable(build / "mpirun", "")
    assert "all_reduce_perf is missing" in smoke(own, expect=1)

    def gcc(output, *flags):
        command = ["gcc", "-xc", "-", "-o", output, "-Wl,--no-as-needed", *flags]
        subprocess.run(command, input=b"int main() {}", cwd=build, check=True, timeout=60)

    gcc("libmpi.so.0", "-shared")
    with_mpi = ("-L.", "-l:libmpi.so.0", f"-Wl,-rpath,{build}")
    gcc("all_reduce_perf", *with_mpi)
    gcc("alltoall_perf")
    assert "alltoall_perf: it does not link MPI" in smoke(own, expect=1)
    gcc("alltoall_perf", *with_mpi)
    assert "alltoall_perf finds its libraries" in smoke(own, expect=0)
    (build / "libmpi.so.0").unlink()
    assert "libmpi.so.0 => not found" in smoke(own, expect=1)
