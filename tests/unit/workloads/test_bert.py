import json
import re
import runpy
from types import SimpleNamespace

import pytest

from tests.project import ROOT

squad = SimpleNamespace(**runpy.run_path(str(ROOT / "workloads/bert/squad.py")))


class StandInTokenizer:
    """Cuts words into pieces of three letters. A piece is its own ID."""

    cls_token_id, sep_token_id = "[CLS]", "[SEP]"

    def __call__(self, text, **options):
        pieces = list(re.finditer(r"\w{1,3}|\S", text))
        return {"input_ids": [p[0] for p in pieces], "offset_mapping": [p.span() for p in pieces]}


def example(context, *answers):
    return squad.Example("Who?", context, tuple((context.index(text), text) for text in answers))


def test_only_windows_with_the_whole_answer_point_at_it():
    asked = example("a b c d e (Malmö) f g h i j", "Malmö")
    windows = list(squad.windows(asked, StandInTokenizer(), length=12, stride=3))

    assert [window.span for window in windows] == [(0, 0), (7, 8), (4, 5), (0, 0)]
    assert " ".join(windows[2].ids) == "[CLS] Who ? [SEP] Mal mö ) f g h i [SEP]"
    assert {squad.text_of(asked, w, *w.span) for w in windows[1:3]} == {"Malmö"}


@pytest.mark.parametrize(("total", "room", "stride"), [(10, 4, 2), (10, 3, 128), (3, 9, 2)])
def test_the_parts_cover_the_context(total, room, stride):
    parts = list(squad.parts(total, room, stride))
    assert set().union(*parts) == set(range(total))
    assert max(map(len, parts)) <= room


@pytest.mark.parametrize(
    ("prediction", "expected"), [("The Red lamp.", (1, 1)), ("red fan", (0, 0.5)), ("", (0, 0))]
)
def test_scores_take_the_best_answer(prediction, expected):
    assert squad.score(prediction, example("a big red lamp", "big", "red lamp")) == expected


def paragraph(start):
    question = {"question": "Who?", "answers": [{"text": "b", "answer_start": start}]}
    return json.dumps({"data": [{"paragraphs": [{"context": "a b", "qas": [question]}]}]})


@pytest.mark.parametrize(
    ("text", "said"),
    [("<html>", "line 1"), ("{}", "'data' is missing"), (paragraph(0), "not at character 0")],
)
def test_a_bad_file_is_explained(tmp_path, text, said):
    (tmp_path / "train.json").write_text(text)
    with pytest.raises(SystemExit, match=said):
        squad.read(tmp_path / "train.json")


def test_training_reads_what_the_download_writes(workspace, tmp_path):
    train, dev, model = workspace.printed("bert/download_dataset_model.sh", DATA_DIR=tmp_path)
    [command] = workspace.printed("bert/scripts/run_squad.sh", "--steps=5", DATA_DIR=tmp_path)

    assert model[3] == "google-bert/bert-large-uncased"
    for option, download in {"--train": train, "--dev": dev, "--model": model}.items():
        assert command[command.index(option) + 1] == download[4]
    assert command[-1] == "--steps=5"
    assert not list(tmp_path.iterdir())


def test_the_tiny_run_stays_out_of_the_data_folder(workspace):
    [command] = workspace.printed("bert/scripts/run_squad.sh", "--tiny")
    assert not [word for word in command if word.startswith("/data/")]


@pytest.mark.parametrize("script", ["download_dataset_model.sh", "scripts/run_squad.sh"])
def test_a_stray_argument_gets_the_usage(workspace, script):
    assert "usage:" in workspace.run(f"bert/{script}", "large", expect=2, DRY_RUN=1).stderr


def test_a_failed_download_leaves_no_file(workspace, tmp_path):
    source, data = tmp_path / "source", tmp_path / "data"
    source.mkdir()
    (source / "train-v1.1.json").write_text(paragraph(2))
    script = "bert/download_dataset_model.sh"
    done = workspace.run(script, expect=1, SQUAD_URL=source.as_uri(), DATA_DIR=data)

    assert "could not download dev-v1.1.json" in done.stderr
    [kept] = (data / "bert/squad").iterdir()
    assert squad.read(kept) == [example("a b", "b")]
