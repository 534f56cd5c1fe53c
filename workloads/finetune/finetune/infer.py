"""Answers a prompt with a fine-tuned model, an adapter or a downloaded model."""

import argparse
import os
import shlex
import sys
import time
from pathlib import Path


def main(name, example):
    output = (
        os.environ.get("OUTPUT_DIR") or f"{os.environ.get('DATA_DIR') or '/data'}/output/{name}"
    )
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("prompt", nargs="?", default=example)
    add("--model", type=Path, default=output, metavar="FOLDER", help="default: %(default)s")
    add("--device", choices=["cuda", "cpu"], help="default: a GPU, if there is one")
    add("--max-new-tokens", type=int, default=256)
    arguments = parser.parse_args()
    if arguments.max_new_tokens < 1:
        parser.error("--max-new-tokens must be at least 1")
    if os.environ.get("DRY_RUN", "0") not in ("", "0"):
        options = [f"--model={arguments.model}", f"--max-new-tokens={arguments.max_new_tokens}"]
        options += [f"--device={arguments.device}"] if arguments.device else []
        print(shlex.join(["python3", sys.argv[0], *options, arguments.prompt]))
    else:
        print(answer(arguments))


def answer(arguments):
    import torch  # here, so that --help is quick

    from finetune import chats, dialogues, models

    base = models.base_of(arguments.model)
    fix = "fine-tune first, or name a folder with --model"
    if base != arguments.model:
        fix = f"correct base_model_name_or_path in {arguments.model / models.ADAPTER}"
    models.require(base, fix)
    device = arguments.device or ("cuda" if torch.cuda.is_available() else "cpu")
    chat = chats.load(base)
    model = models.load_result(arguments.model, device)
    prompt = torch.tensor([dialogues.prompt(arguments.prompt, chat)], device=device)
    started = time.monotonic()
    tokens = model.generate(
        input_ids=prompt,
        attention_mask=torch.ones_like(prompt),
        max_new_tokens=arguments.max_new_tokens,
        do_sample=False,
        eos_token_id=chat.stops,
        pad_token_id=chat.end,
    )[0, prompt.shape[1] :].tolist()
    rate = len(tokens) / (time.monotonic() - started)
    print(f"{len(tokens)} tokens  {rate:.1f} tokens/s", file=sys.stderr)
    return chat.decode([token for token in tokens if token not in chat.stops]).strip()
