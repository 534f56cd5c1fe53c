"""The Baichuan2 and ChatGLM3 launchers, and how dialogues become labels."""

import json
import runpy
from types import SimpleNamespace

import pytest

from tests.project import ROOT

BAICHUAN = "Baichuan2/fine-tune"
CHATGLM = "ChatGLM3/finetune_demo"
START, START_FT = f"{BAICHUAN}/start.sh", f"{CHATGLM}/start_ft.sh"
DOWNLOADS = {
    START: f"{BAICHUAN}/download_model.sh",
    START_FT: f"{CHATGLM}/download_dataset_model.sh",
}

dialogues = SimpleNamespace(
    **runpy.run_path(str(ROOT / "workloads/finetune/finetune/dialogues.py"))
)
# A stand-in for a tokenizer: each character is a token.
CHAT = SimpleNamespace(start=["^"], end="$", encode=list, head=lambda role: [role[0].upper()])


def options(words):
    return dict(word.partition("=")[::2] for word in words if word.startswith("--"))


def launched(workspace, script, *arguments, **env):
    [words] = workspace.printed(script, *arguments, **env)
    assert words[words.index("--module") + 1] == "finetune.train"
    return options(words)


@pytest.mark.parametrize("script", [START, START_FT])
def test_the_default_is_full_weights_under_zero_2(workspace, script):
    found = launched(workspace, script)
    with open(found["--deepspeed"]) as file:
        assert json.load(file)["zero_optimization"]["stage"] == 2
    assert not {"--lora", "--fp8"} & set(found)


def test_start_takes_master_gpus_and_fp8(workspace):
    found = launched(workspace, START, "node-0", 4, 1, "--steps=7", NODES=2, NODE_RANK=1)
    wanted = {"--master_addr": "node-0", "--nproc_per_node": "4", "--fp8": "", "--steps": "7"}
    assert found.items() >= {**wanted, "--nnodes": "2", "--node_rank": "1"}.items()


def test_an_argument_outranks_its_variable(workspace):
    assert "--fp8" in launched(workspace, START, ENABLE_FP8=1)
    assert "--fp8" not in launched(workspace, START, "node-0", 8, 0, ENABLE_FP8=1)
    assert launched(workspace, START_FT, "--steps=7")["--steps"] == "7"


def test_lora_runs_without_deepspeed_from_any_folder(workspace):
    found = launched(workspace, START_FT, LORA=1, ZERO="off", MODEL_DIR="/my models/$x")
    assert "--lora" in found
    assert "--deepspeed" not in found
    assert found["--model"] == "/my models/$x"


@pytest.mark.parametrize("script", [START, START_FT])
def test_each_step_finds_what_the_one_before_left(workspace, script, tmp_path):
    found = launched(workspace, script, DATA_DIR=tmp_path)
    downloads = workspace.printed(DOWNLOADS[script], DATA_DIR=tmp_path)
    targets = {word for words in downloads for word in words}
    assert found["--model"] in targets
    assert {found["--data"], found["--data"].rpartition("/")[0]} & targets
    [infer] = workspace.printed(f"{script.rpartition('/')[0]}/infer.py", DATA_DIR=tmp_path)
    assert options(infer)["--model"] == found["--output"]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("script", "arguments", "env", "reason"),
    [
        (START, ["8"], {}, "MASTER must be"),
        (START, ["node-0", "0"], {}, "GPUS must be"),
        (START, ["node-0", "8", "maybe"], {}, "FP8 must be 0 or 1"),
        (START, ["node-0", "8", "1", "more"], {}, "unexpected argument 'more'"),
        (START_FT, ["8"], {}, "unexpected argument '8'"),
        (START_FT, [], {"ZERO": 1}, "ZERO must be"),
        (START_FT, [], {"LORA": "yes"}, "LORA must be"),
        (DOWNLOADS[START], ["13B"], {}, "takes no arguments"),
        (DOWNLOADS[START_FT], ["now"], {}, "takes no arguments"),
        (f"{CHATGLM}/infer.py", ["--max-new-tokens=0"], {}, "at least 1"),
    ],
)
def test_bad_arguments_get_a_usage_line(workspace, script, arguments, env, reason):
    done = workspace.run(script, *arguments, expect=2, DRY_RUN=1, **env)
    assert reason in done.stderr
    assert "usage:" in done.stderr


@pytest.mark.parametrize(
    "text",
    [
        '[{"conversations": [{"from": "human", "value": "问"}, {"from": "gpt", "value": "答"}]}]',
        '{"conversations": [{"role": "user", "content": "问"}, '
        '{"role": "assistant", "content": "答"}]}\n',
        '\ufeff{"content": "问", "summary": "答"}\r\n\n',
    ],
)
def test_each_format_gives_the_same_dialogue(tmp_path, text):
    (tmp_path / "data").write_text(text, encoding="utf-8")
    assert dialogues.read(tmp_path / "data") == [[("user", "问"), ("assistant", "答")]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "data holds no dialogue"),
        ('{"content": "a", "summary": "b"}\n{"content"', "data:2: not JSON"),
        ("[3]", "data, record 1: not a dialogue"),
        ('{"content": "a", "summary": null}', "data:1: a turn of assistant holds no text"),
        ('{"conversations": [{"role": "tool", "content": ""}]}', "data:1: the role 'tool'"),
    ],
)
def test_bad_data_is_refused_with_its_place(tmp_path, text, message):
    (tmp_path / "data").write_text(text)
    with pytest.raises(SystemExit, match=message):
        dialogues.read(tmp_path / "data")


def encoded(turns, length=99):
    tokens, labels = dialogues.encode(turns, CHAT, length)
    return "".join(tokens), "".join("." if x == dialogues.IGNORED else x for x in labels)


def test_only_replies_and_their_ends_are_learnt():
    turns = [("user", "ab"), ("assistant", "cd"), ("user", "e"), ("assistant", "f")]
    assert encoded(turns) == ("^UabAcdUeAf$", ".....cd$..f$")
    assert encoded(turns, length=6) == ("^UabAc", ".....c")


def test_a_prompt_is_how_a_learnt_dialogue_starts():
    tokens, _ = encoded([("user", "ab"), ("assistant", "cd")])
    assert "".join(dialogues.prompt("ab", CHAT)) + "cd$" == tokens
