import json
import socket
import subprocess
import sys

import pytest

from imgforge.probe import child, main, virtual_card, with_torch
from imgforge.probe.sections import imports

MODULES = {
    "torch": "import os\n__version__ = '0'\nopen(os.environ['IMPORTS'], 'a').write('once')",
    "sound": "print('a banner')",
    "raises": "import absent_module",
    "crashes": "import os\nos.abort()",
    "exits": "import os\nos._exit(0)",
    "hangs": "import time\ntime.sleep(600)",
}


@pytest.fixture
def site(tmp_path, monkeypatch):
    for name, text in MODULES.items():
        (tmp_path / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("IMPORTS", str(tmp_path / "imports"))
    yield tmp_path
    with_torch.stop()


@pytest.mark.parametrize("call", [child.call, with_torch.call])
def test_each_way_to_fail_is_a_fact_and_the_next_call_works(site, call):
    assert "absent_module" in call(imports.load, "raises")["detail"]
    assert call(imports.load, "crashes")["problem"] == "crashed"
    assert call(imports.load, "exits")["problem"] == "crashed"
    assert call(imports.load, "hangs", timeout=0.3)["problem"] == "timeout"
    assert call(imports.load, "sound") == {"value": f"{site}/sound.py", "output": "a banner\n"}


def test_torch_is_imported_once(site):
    assert all("value" in with_torch.call(imports.load, "torch") for _ in range(3))
    assert (site / "imports").read_text() == "once"


def test_a_torch_that_crashes_is_reported(site):
    (site / "torch.py").write_text(MODULES["crashes"])
    assert with_torch.imported()["problem"] == "crashed"
    assert with_torch.call(imports.load, "sound")["problem"] == "no-torch"
    assert "value" in with_torch.call_if_possible(imports.load, "sound")


def test_a_failing_section_leaves_the_others(tmp_path):
    (tmp_path / "request").write_text(json.dumps({"sections": ["absent", "packages"]}))
    main.main(str(tmp_path / "request"), str(tmp_path / "inventory"))
    inventory = json.loads((tmp_path / "inventory").read_text())
    assert inventory["sections"]["packages"]["versions"]["pytest"] == pytest.__version__
    assert list(inventory["failures"]) == ["absent"]


def test_a_process_can_give_up_netlink_and_keep_other_sockets():
    assert virtual_card.netlink_answers(socket.NETLINK_ROUTE)
    code = (
        "import socket; from imgforge.probe import virtual_card as card; card.give_up_netlink(); "
        "socket.socketpair(); socket.socket(); print(card.netlink_answers(socket.NETLINK_ROUTE))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], timeout=60) == b"False\n"
