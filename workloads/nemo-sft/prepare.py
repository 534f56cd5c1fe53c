"""Splits Dolly's instructions into the train, validation and test files that NeMo reads."""

import argparse
import json
import random
import sys
from pathlib import Path


def examples(source):
    with open(source, "rb") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                row = json.loads(line)
                question = "\n\n".join(filter(None, [row["context"], row["instruction"]]))
                yield {"input": f"User: {question}\n\nAssistant:", "output": row["response"]}
            except (ValueError, KeyError, TypeError):
                sys.exit(f"{source}:{number}: expected JSON with instruction, context and response")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    if not arguments.source.is_file():
        parser.error(f"{arguments.source} is missing; run download.sh")
    rows = list(examples(arguments.source))
    if len(rows) < 100:
        sys.exit(f"{arguments.source} has {len(rows)} examples; a split needs 100")
    random.Random(0).shuffle(rows)
    few = len(rows) // 100
    parts = {"test": rows[:few], "validation": rows[few : 10 * few], "train": rows[10 * few :]}
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name, part in parts.items():
        lines = "".join(json.dumps(row) + "\n" for row in part)
        (arguments.folder / f"{name}.jsonl").write_text(lines)


if __name__ == "__main__":
    main()
