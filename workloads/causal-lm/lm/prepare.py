"""Turns text into PREFIX.bin, 32-bit tokens end to end, and the index that Megatron-LM reads.

Megatron's preprocess_data.py takes no Hugging Face tokenizer, although its trainer does.
"""

import argparse
import gzip
import itertools
import json
import sys
from pathlib import Path

import numpy as np
import torch
from transformers import AutoTokenizer

CHECKOUT = Path(__file__).resolve().parents[1]


def texts(corpus):
    with (gzip.open if corpus.suffix == ".gz" else open)(corpus, "rb") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                text = json.loads(line)["text"]
            except (ValueError, KeyError, TypeError):
                text = None
            if not isinstance(text, str):
                sys.exit(f'{corpus}:{number}: each line must be a JSON object with a "text"')
            yield text


def documents(corpus, tokenizer):
    remaining = texts(corpus)
    while batch := list(itertools.islice(remaining, 1000)):
        for tokens in tokenizer(batch, verbose=False).input_ids:
            yield torch.tensor([*tokens, tokenizer.eos_token_id], dtype=torch.int32)


def write(documents, prefix):
    if not (CHECKOUT / "pretrain_gpt.py").exists():
        with open(f"{prefix}.bin", "wb") as file:
            file.writelines(tokens.numpy().tobytes() for tokens in documents)
        return
    sys.path.insert(0, str(CHECKOUT))
    from megatron.core.datasets.indexed_dataset import IndexedDatasetBuilder

    builder = IndexedDatasetBuilder(f"{prefix}.bin", dtype=np.int32)
    for tokens in documents:
        builder.add_document(tokens, [len(tokens)])
    builder.finalize(f"{prefix}.idx")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("tokenizer")
    parser.add_argument("prefix", type=Path)
    arguments = parser.parse_args()
    prefix, partial = arguments.prefix, f"{arguments.prefix}.partial"
    try:
        if next(texts(arguments.corpus), None) is None:
            sys.exit(f"{arguments.corpus} holds no text")
        tokenizer = AutoTokenizer.from_pretrained(arguments.tokenizer)
        prefix.parent.mkdir(parents=True, exist_ok=True)
        write(documents(arguments.corpus, tokenizer), partial)
    except (OSError, EOFError) as error:
        sys.exit(f"could not turn {arguments.corpus} into tokens\n  {error}")
    # What Megatron has cached describes the old tokens, and it would not notice.
    for stale in (Path(f"{prefix}.idx"), *prefix.glob("cache/GPTDataset_indices/*")):
        stale.unlink(missing_ok=True)
    for suffix in (".bin", ".idx"):
        if Path(partial + suffix).exists():
            Path(partial + suffix).replace(f"{prefix}{suffix}")
    print(f"{prefix}.bin holds {Path(f'{prefix}.bin').stat().st_size // 4} tokens")


if __name__ == "__main__":
    main()
