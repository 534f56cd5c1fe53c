"""Fine-tunes a chat model on dialogues. Start it with start.sh or start_ft.sh."""

import argparse
import contextlib
from pathlib import Path

import torch
import torch.distributed as dist
from demo import loop, ranks

from finetune import chats, dialogues, fp8, models


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--model", type=Path, required=True, metavar="FOLDER", help="the code in it will run")
    add("--data", type=Path, required=True, metavar="FILE", help="JSON or JSON Lines")
    add("--output", type=Path, required=True, metavar="FOLDER", help="for infer.py to load")
    add("--max-length", type=int, default=512, help="each dialogue is cut or padded to this")
    add("--lora", action="store_true", help="train an adapter, not the full weights")
    add("--lora-rank", type=int, default=8)
    add("--fp8", action="store_true", help="multiply in FP8, through Transformer Engine")
    add("--recompute", action="store_true", help="save memory by gradient checkpointing")
    loop.add_arguments(parser, batch_size=4, learning_rate=2e-5)
    arguments = parser.parse_args()
    arguments.checkpoints = arguments.checkpoints or arguments.output / "checkpoints"
    if arguments.max_length < 2 or arguments.lora_rank < 1:
        parser.error("--max-length must be at least 2, and --lora-rank at least 1")
    if arguments.fp8:
        if arguments.recompute:
            parser.error("--fp8 excludes --recompute, whose second pass would not be in FP8")
        if arguments.max_length % fp8.MULTIPLE:
            parser.error(f"--fp8 needs a --max-length that is a multiple of {fp8.MULTIPLE}")
        if reason := fp8.obstacle(arguments.device):
            parser.error(reason)
    return arguments


def check_folders(arguments):
    models.require(arguments.model, "run the download script, or set MODEL_DIR")
    other = "config.json" if arguments.lora else models.ADAPTER
    output = arguments.output
    if output.resolve() == arguments.model.resolve() or (output / other).exists():
        raise SystemExit(f"{output} holds another model\n  fix: set OUTPUT_DIR to a new folder")


def read_samples(arguments, chat):
    """Tokens and labels, padded on the right, where a causal model needs no mask."""
    length = arguments.max_length
    every = [dialogues.encode(turns, chat, length) for turns in dialogues.read(arguments.data)]
    samples = [pair for pair in every if any(label != dialogues.IGNORED for label in pair[1][1:])]
    if not samples:
        raise SystemExit(
            f"{arguments.data}: no dialogue has a reply in its first {length} tokens\n"
            "  fix: raise --max-length, or add the assistant's turns"
        )
    filled = sum(len(tokens) for tokens, _ in samples) / (len(samples) * length)
    ranks.say(
        f"{len(samples)} of {len(every)} dialogues have a reply within {length} tokens; "
        f"padding is {1 - filled:.0%} of the tokens, and counts in tokens/s"
    )
    return samples


def build_model(arguments, device):
    # Full weights need a 32-bit copy for their steps, which only DeepSpeed keeps by itself.
    small = device.type == "cuda" and (arguments.lora or arguments.deepspeed)
    torch.manual_seed(0)
    model = models.load(arguments.model, torch.bfloat16 if small else torch.float32)
    if arguments.recompute:
        model.gradient_checkpointing_enable()
        model.enable_input_require_grads()
    if arguments.lora:
        model = models.with_lora(model, arguments.lora_rank)
    if arguments.fp8:
        ranks.say(f"{fp8.convert(model)} linear layers multiply in FP8")
    return model


def main():
    arguments = parse_arguments()
    check_folders(arguments)
    device = ranks.join(arguments.device)
    chat = chats.load(arguments.model)
    samples = read_samples(arguments, chat)
    model = build_model(arguments, device)
    precision = fp8.autocast if arguments.fp8 else contextlib.nullcontext

    def padded(rows, filler):
        full = [row + [filler] * (arguments.max_length - len(row)) for row in rows]
        return torch.tensor(full, device=device)

    def loss_of(model, number):
        rows = loop.rows(number, arguments.batch_size, len(samples))
        tokens, labels = zip(*(samples[row] for row in rows))
        with precision():
            logits = model(input_ids=padded(tokens, chat.end), use_cache=False).logits
        # ChatGLM3's own loss is rounded to 16 bits: too coarse to compare FP8 with.
        targets = padded(labels, dialogues.IGNORED)[:, 1:].flatten()
        return torch.nn.functional.cross_entropy(logits[:, :-1].flatten(0, 1).float(), targets)

    engine, _ = loop.train(model, loss_of, arguments, device, "tokens", arguments.max_length)
    weights = engine.weights()
    if dist.get_rank() == 0:
        if arguments.lora:
            models.save_adapter(model, weights, arguments.output)
        else:
            models.save_whole(model, weights, arguments.model, arguments.output)
    ranks.say(f"saved {arguments.output}")
    ranks.leave()


if __name__ == "__main__":
    main()
