"""Reads dialogues, and turns them into tokens and labels."""

import json
from pathlib import Path

IGNORED = -100
ROLES = {
    "system": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "gpt": "assistant",
}
SHAPES = (
    '{"conversations": [{"role": "user", "content": ...}, ...]}, the same with "from" and '
    '"value", or {"content": ..., "summary": ...}'
)


def read(path):
    """A JSON list or JSON Lines. Each dialogue becomes a list of (role, text)."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise SystemExit(
            f"cannot read {path}: {error}\n  fix: run the download script, or set DATA_FILE"
        ) from None
    found = []
    for place, record in _records(path, text):
        try:
            found.append(_turns(record))
        except ValueError as error:
            raise SystemExit(f"{place}: {error}\n  fix: write it as {SHAPES}") from None
    if not found:
        raise SystemExit(f"{path} holds no dialogue")
    return found


def _records(path, text):
    def parse(part, line):
        try:
            return json.loads(part)
        except json.JSONDecodeError as error:
            raise SystemExit(f"{path}:{line + error.lineno - 1}: not JSON: {error.msg}") from None

    if text.lstrip().startswith("["):
        return [(f"{path}, record {n}", record) for n, record in enumerate(parse(text, 1), 1)]
    lines = enumerate(text.split("\n"), 1)
    return [(f"{path}:{n}", parse(line, n)) for n, line in lines if line.strip()]


def _turns(record):
    try:
        if "conversations" in record:
            turns = [
                (turn["role"], turn["content"]) if "role" in turn else (turn["from"], turn["value"])
                for turn in record["conversations"]
            ]
        else:
            turns = [("user", record["content"]), ("assistant", record["summary"])]
    except (KeyError, TypeError):
        raise ValueError("not a dialogue") from None
    for role, text in turns:
        if not isinstance(role, str) or role not in ROLES:
            raise ValueError(f"the role {role!r} is none of {', '.join(ROLES)}")
        if not isinstance(text, str):
            raise ValueError(f"a turn of {role} holds no text")
    return [(ROLES[role], text) for role, text in turns]


def encode(turns, chat, length):
    """Only replies are learnt, each with the token that ends it."""
    tokens = list(chat.start)
    labels = [IGNORED] * len(tokens)
    replied = False
    for role, text in turns:
        head, body = chat.head(role), chat.encode(text)
        tokens += head + body
        labels += [IGNORED] * len(head)
        labels += body if role == "assistant" else [IGNORED] * len(body)
        if replied and head + body:
            # The next turn follows with no end token, but generation must stop here.
            labels[-len(head + body)] = chat.end
        replied = role == "assistant"
    if replied:
        tokens.append(chat.end)
        labels.append(chat.end)
    return tokens[:length], labels[:length]


def prompt(text, chat):
    return [*chat.start, *chat.head("user"), *chat.encode(text), *chat.head("assistant")]
