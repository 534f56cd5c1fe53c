import json
import shutil
import subprocess
import sys

import pytest

LLAMA = "Megatron-LM/start_llama.sh"
MIXTRAL = "Megatron-LM/start_mixtral.sh"
DOWNLOAD = "Megatron-LM/download_dataset.sh"
TRANSFORMERS = "Megatron-LM/start_transformers.sh"


def options(words):
    return dict(word[2:].partition("=")[::2] for word in words if word.startswith("--"))


def check(folder, result, *arguments):
    return subprocess.run(
        [sys.executable, "-B", "lm/check.py", *arguments],
        cwd=folder / "Megatron-LM",
        env={"PATH": "/usr/bin:/bin", "PYTHONPATH": "../common", "IMGFORGE_RESULT": str(result)},
        capture_output=True,
        text=True,
        timeout=60,
    )


@pytest.mark.parametrize(
    ("script", "model", "billions"),
    [
        (LLAMA, "llama2-7b", 6.7),
        (LLAMA, "llama2-13b", 13.0),
        (LLAMA, "llama2-70b", 69.0),
        (LLAMA, "llama3-8b", 8.0),
        (LLAMA, "llama3-70b", 70.6),
        (MIXTRAL, "mixtral-8x7b", 46.7),
    ],
)
def test_each_model_has_its_number_of_weights(workspace, script, model, billions):
    given = options(workspace.printed(script, model, NODES=4, MOCK_DATA=1)[-1])
    size = {name: int(value) for name, value in given.items() if value.isdigit()}
    hidden, heads = size["hidden-size"], size["num-attention-heads"]
    attention = 2 * hidden**2 * (1 + size.get("num-query-groups", heads) / heads)
    mlp = 3 * hidden * size["ffn-hidden-size"] * size.get("num-experts", 1)
    weights = size["num-layers"] * (attention + mlp) + 2 * hidden * size["vocab-size"]
    assert round(weights / 1e9, 1) == billions


def test_fp8_and_bf16_runs_resume_from_folders_of_their_own(workspace):
    bf16, fp8 = (options(workspace.printed(LLAMA, ENABLE_FP8=on)[-1]) for on in (0, 1))
    assert bf16["load"] == bf16["save"] != fp8["save"] == fp8["load"]
    assert fp8["fp8-format"] == "hybrid"
    assert "fp8-format" not in bf16


def test_the_launchers_read_what_the_download_writes(workspace, tmp_path):
    env = {"DATA_DIR": tmp_path / "my data"}
    _, weights, _, prepare = workspace.printed(DOWNLOAD, "llama3-8b", "--weights", **env)
    megatron = options(workspace.printed(LLAMA, "llama3-8b", **env)[-1])
    transformers = options(workspace.printed(TRANSFORMERS, "llama3-8b", **env)[-1])
    assert [megatron["tokenizer-model"], megatron["data-path"]] == prepare[-2:]
    assert [transformers["weights"], transformers["tokens"]] == [weights[4], f"{prepare[-1]}.bin"]
    assert not list(tmp_path.iterdir())


def test_the_users_options_come_last(workspace):
    assert workspace.printed(LLAMA, "--lr=1e-5")[-1][-1] == "--lr=1e-5"


@pytest.mark.parametrize(
    ("command", "env", "reason"),
    [
        ([LLAMA, "llama2-70b"], {"NODES": 3}, "at least 4 nodes"),
        ([LLAMA, "llama3-70b"], {"NODES": 5}, "NODES x RANKS (40) must be a multiple of 32"),
        ([MIXTRAL], {}, "at least 2 nodes"),
        ([MIXTRAL], {"NODES": 3, "EP": 3}, "experts (8) must be a multiple of 3"),
        ([LLAMA], {"PP": 3}, "layers (32) must be a multiple of 3"),
        ([LLAMA], {"GLOBAL_BATCH": 12}, "GLOBAL_BATCH (12) must be a multiple of 8"),
        ([LLAMA], {"NODES": "two"}, "NODES must be a positive whole number"),
        ([LLAMA], {"ENABLE_FP8": "maybe"}, "ENABLE_FP8 must be 0 or 1"),
        ([LLAMA, "llama4"], {}, "no model llama4"),
        ([DOWNLOAD, "llama4"], {}, "no model llama4"),
        ([TRANSFORMERS, "tiny-llama4"], {}, "no model tiny-llama4"),
    ],
)
def test_bad_input_is_refused(workspace, command, env, reason):
    said = workspace.run(*command, expect=2, DRY_RUN=1, **env).stderr
    assert reason in said
    assert "usage:" in said


def test_a_start_without_megatron_names_the_workload(workspace):
    assert "add megatron to this image's workloads" in workspace.run(LLAMA, expect=1).stderr


def test_without_megatron_its_parts_are_skipped(workspace, tmp_path):
    done = check(workspace.folder, tmp_path / "result", "llama", "mixtral")
    assert done.returncode == 0, done.stderr
    result = json.loads((tmp_path / "result").read_text())
    assert "42 commands" in result["values"][0]["name"]
    assert ["megatron workload" in part["reason"] for part in result["skipped"]] == [True, True]


@pytest.mark.parametrize(
    ("file", "old", "new", "fault"),
    [
        ("start_mixtral.sh", "least_nodes=2", "least_nodes=1", "starts on fewer than 2 nodes"),
        ("start_mixtral.sh", "ffn=14336", "ffn=14337", "does not divide the 14337 feed-forward"),
        ("lm/megatron.sh", '-size="$PP"', "-size=3", "3 does not divide the 32 layers"),
        ("lm/megatron.sh", "--fp8-format=hybrid", "", "does not follow ENABLE_FP8"),
    ],
)
def test_the_check_sees_a_wrong_launcher(workspace, tmp_path, file, old, new, fault):
    for name in ("common", "Megatron-LM"):
        shutil.copytree(workspace.folder / name, tmp_path / name)
    path = tmp_path / "Megatron-LM" / file
    path.write_text(path.read_text().replace(old, new))
    done = check(tmp_path, tmp_path / "result", "mixtral")
    assert done.returncode == 1
    assert fault in done.stderr


@pytest.mark.parametrize(
    ("present", "fault"),
    [([], "lacks Megatron-LM's pretrain_gpt.py"), (["pretrain_gpt.py"], "no helpers module")],
)
def test_the_megatron_workload_fails_without_its_parts(workspace, tmp_path, present, fault):
    for name in ("common", "Megatron-LM"):
        shutil.copytree(workspace.folder / name, tmp_path / name)
    for name in present:
        (tmp_path / "Megatron-LM" / name).touch()
    done = check(tmp_path, tmp_path / "result", "--require-megatron", "mixtral")
    assert done.returncode == 1
    assert fault in done.stderr
