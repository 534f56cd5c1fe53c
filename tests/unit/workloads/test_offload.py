import json

import pytest


@pytest.mark.parametrize("target", ["cpu", "nvme"])
def test_the_launcher_picks_the_settings_for_its_target(workspace, target):
    [command] = workspace.printed("offload/start.sh", target, "--model=7b")
    assert command[-1] == "--model=7b"
    with open(command[-2].removeprefix("--deepspeed=")) as file:
        zero = json.load(file)["zero_optimization"]
    assert zero["stage"] == 3
    assert zero["offload_param"]["device"] == zero["offload_optimizer"]["device"] == target


@pytest.mark.parametrize(
    "command", [("start.sh",), ("start.sh", "disk"), ("check_ops.sh", "/no/such/folder")]
)
def test_bad_arguments_get_the_usage(workspace, command):
    assert "usage:" in workspace.run(f"offload/{command[0]}", *command[1:], expect=2).stderr


def test_the_check_takes_the_disk_to_try(workspace, tmp_path):
    [command] = workspace.printed("offload/check_ops.sh", tmp_path)
    assert command[-1] == str(tmp_path)
