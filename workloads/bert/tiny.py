"""A small BERT with random weights, and questions that it can learn, as a download leaves them."""

import json
import random

from transformers import BertConfig, BertForQuestionAnswering

DEFAULTS = {"steps": 40, "batch_size": 16, "learning_rate": 3e-3, "length": 32, "stride": 16}
FILLERS = ["rack", "cable", "fan", "disk", "switch", "port"]
COLOURS = ["red", "green", "blue"]
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "which", "lamp", "?", "##s"]
VOCABULARY += FILLERS + COLOURS


def write(folder):
    """Returns the arguments that name what it wrote."""
    size = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    config = BertConfig(vocab_size=len(VOCABULARY), num_hidden_layers=2, **size)
    BertForQuestionAnswering(config).save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(VOCABULARY) + "\n")
    chance = random.Random(0)
    for name, count in (("train", 256), ("dev", 16)):
        paragraphs = [_paragraph(chance) for _ in range(count)]
        (folder / f"{name}.json").write_text(json.dumps({"data": [{"paragraphs": paragraphs}]}))
    return {"model": folder, "train": folder / "train.json", "dev": folder / "dev.json"}


def _paragraph(chance):
    """The answer ends in a word piece, and some contexts need two windows."""
    words = chance.choices(FILLERS, k=chance.randint(8, 28))
    answer = f"{chance.choice(COLOURS)} lamps"
    words.insert(chance.randint(0, len(words)), answer)
    context = " ".join(words)
    answers = [{"text": answer, "answer_start": context.index(answer)}]
    return {"context": context, "qas": [{"question": "Which?", "answers": answers}]}
