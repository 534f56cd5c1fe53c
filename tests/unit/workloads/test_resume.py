import pytest

START = "resume/start.sh"


@pytest.fixture
def torch_2_3(tmp_path):
    """A stand-in for the two lines of torch 2.3 that the launcher looks for."""
    agent = tmp_path / "torch/distributed/elastic/agent/server/local_elastic_agent.py"
    agent.parent.mkdir(parents=True)
    agent.write_text("if self._rdzv_handler:\n    self._rdzv_handler.shutdown()\n")
    (tmp_path / "torch/__init__.py").touch()
    return tmp_path


@pytest.mark.parametrize(("node", "is_host"), [(0, 1), (1, 0)])
def test_nodes_meet_on_the_first(workspace, node, is_host):
    [words] = workspace.printed(START, NODES="2:4", NODE_RANK=node, MASTER_ADDR="first", RESTARTS=7)
    assert {"--nnodes=2:4", "--rdzv_endpoint=first:29500", "--max_restarts=7"} < set(words)
    assert any(word.startswith(f"--rdzv_conf=is_host={is_host}") for word in words)
    assert ("--local_addr=first" in words) == bool(is_host)


def test_a_program_of_the_users_takes_the_demos_place(workspace):
    [own] = workspace.printed(START, "mine.py", "--config=a.py")
    [demo] = workspace.printed(START, "--config=a.py")
    assert own == [*demo[:-2], "mine.py", "--config=a.py"]
    assert demo[-2].endswith("resume/train.py")


def test_a_torch_that_closes_its_rendezvous_gets_a_static_one(workspace, torch_2_3):
    [words] = workspace.printed(START, NODES=2, PYTHONPATH=torch_2_3)
    assert "--max_restarts=3" in words
    assert "--rdzv_backend=c10d" not in words
    refused = workspace.run(START, expect=2, NODES="2:4", PYTHONPATH=torch_2_3, DRY_RUN=1)
    assert "set NODES to one number" in refused.stderr


@pytest.mark.parametrize("name", ["RESTARTS", "NODE_RANK"])
def test_a_bad_number_is_refused(workspace, name):
    assert name in workspace.run(START, expect=2, DRY_RUN=1, **{name: "many"}).stderr
