"""SQuAD's files, its answer spans in tokens, and its scores."""

import json
import re
import string
from collections import Counter
from dataclasses import dataclass

SPECIAL_TOKENS = 3  # [CLS] question [SEP] context [SEP]
LONGEST_QUESTION = 64
LONGEST_ANSWER = 30


@dataclass(frozen=True)
class Example:
    question: str
    context: str
    answers: tuple  # of (first character, text); empty if the context has no answer


@dataclass(frozen=True)
class Window:
    """One input of the model: a question, and as much of its context as fits."""

    ids: list
    context_at: int
    offsets: list  # the characters of each token of the context
    span: tuple  # the answer's first and last token; [CLS] if it is not wholly here


def read(path):
    try:
        articles = json.loads(path.read_bytes())["data"]
        paragraphs = [paragraph for article in articles for paragraph in article["paragraphs"]]
        examples = [_example(p["context"], entry) for p in paragraphs for entry in p["qas"]]
        if not examples:
            raise ValueError("it has no questions")
    except OSError as error:
        raise SystemExit(
            f"{path}: {error.strerror}\n  fix: run download_dataset_model.sh"
        ) from None
    except (ValueError, KeyError, TypeError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise SystemExit(
            f"{path} is not in SQuAD's format: {reason}\n"
            "  fix: correct it, or remove it and run download_dataset_model.sh"
        ) from None
    return examples


def _example(context, entry):
    answers = tuple((answer["answer_start"], answer["text"]) for answer in entry["answers"])
    for start, text in answers[:1]:  # only the first is trained on
        if not context.startswith(text, start):
            raise ValueError(f"{text!r} is not at character {start}, for {entry['question']!r}")
    return Example(entry["question"], context, answers)


def windows(example, tokenizer, length, stride):
    """A long context is cut into overlapping parts, each `stride` tokens after the last."""
    options = {"add_special_tokens": False, "verbose": False}
    question = tokenizer(example.question, **options)["input_ids"]
    question = question[: min(LONGEST_QUESTION, length // 2)]
    context = tokenizer(example.context, return_offsets_mapping=True, **options)
    head = [tokenizer.cls_token_id, *question, tokenizer.sep_token_id]
    ids, offsets = context["input_ids"], context["offset_mapping"]
    answer = tokens_of(offsets, *example.answers[0]) if example.answers else []
    for part in parts(len(ids), length - len(question) - SPECIAL_TOKENS, stride):
        span = (0, 0)
        if answer and answer[0] in part and answer[-1] in part:
            span = tuple(len(head) + token - part.start for token in (answer[0], answer[-1]))
        cut = slice(part.start, part.stop)
        yield Window([*head, *ids[cut], tokenizer.sep_token_id], len(head), offsets[cut], span)


def tokens_of(offsets, start, text):
    return [
        n for n, (left, right) in enumerate(offsets) if right > start and left < start + len(text)
    ]


def parts(total, room, stride):
    stride = min(stride, room)
    for start in range(0, total, stride):
        yield range(start, min(start + room, total))
        if start + room >= total:
            return


def text_of(example, window, first, last):
    """The characters of the context that two of the window's tokens enclose."""
    left, right = (window.offsets[token - window.context_at] for token in (first, last))
    return example.context[left[0] : right[1]]


def score(prediction, example):
    """Exact match and F1, each against the answer that suits it best."""
    found = _words(prediction)
    truths = [_words(text) for _, text in example.answers] or [[]]
    return float(found in truths), max(_f1(found, truth) for truth in truths)


def _words(text):
    bare = text.lower().translate(str.maketrans("", "", string.punctuation))
    return re.sub(r"\b(?:an?|the)\b", " ", bare).split()


def _f1(found, truth):
    shared = sum((Counter(found) & Counter(truth)).values())
    return 2 * shared / (len(found) + len(truth)) if found or truth else 1.0
