"""Fine-tunes BERT to find answers in a text. Start it with scripts/run_squad.sh."""

import argparse
import math
from pathlib import Path

import squad
import tiny
import torch
import torch.distributed as dist
from demo import loop, ranks, results, tuning
from transformers import AutoTokenizer, BertForQuestionAnswering

EPOCHS = 2


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--tiny", action="store_true", help="random weights and generated questions")
    add("--model", type=Path, metavar="FOLDER")
    add("--train", type=Path, metavar="JSON")
    add("--dev", type=Path, metavar="JSON", help="score the model on these questions at the end")
    add("--output", type=Path, metavar="FOLDER", help="where the fine-tuned model goes")
    add("--length", type=int, default=384, help="tokens in one input")
    add("--stride", type=int, default=128, help="tokens between the windows of a long context")
    loop.add_arguments(parser, steps=None, learning_rate=3e-5, save_every=500)
    if parser.parse_args().tiny:
        parser.set_defaults(**tiny.DEFAULTS)
    arguments = parser.parse_args()
    if not (16 <= arguments.length <= 512 and arguments.stride > 0):
        parser.error("--length must be from 16 to 512, and --stride above 0")
    if not (arguments.tiny or (arguments.model and arguments.train)):
        parser.error("give --model and --train, or --tiny")
    return arguments


def load(folder):
    if not (folder / "config.json").exists():
        raise SystemExit(f"{folder} holds no model\n  fix: run download_dataset_model.sh")
    return BertForQuestionAnswering.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)


def inputs(windows, device):
    lengths = torch.tensor([[len(window.ids)] for window in windows])
    context_at = torch.tensor([[window.context_at] for window in windows])
    ids = [torch.tensor(window.ids) for window in windows]
    places = torch.arange(int(lengths.max()))
    batch = {
        "input_ids": torch.nn.utils.rnn.pad_sequence(ids, batch_first=True),
        "attention_mask": places < lengths,
        "token_type_ids": (places >= context_at) & (places < lengths),
    }
    return {name: tensor.long().to(device) for name, tensor in batch.items()}


@torch.no_grad()
def predict(model, example, windows, device):
    """The best span of any window that lies in the context and is not too long."""
    if not windows:
        return ""
    output = model(**inputs(windows, device))
    candidates = []
    for window, starts, ends in zip(windows, output.start_logits, output.end_logits):
        context = slice(window.context_at, len(window.ids) - 1)
        scores = starts[context, None] + ends[None, context]
        allowed = torch.ones_like(scores).triu().tril(squad.LONGEST_ANSWER - 1).bool()
        best, place = scores.masked_fill(~allowed, -math.inf).flatten().max(0)
        span = (window.context_at + token for token in divmod(int(place), len(scores)))
        candidates.append((float(best), squad.text_of(example, window, *span)))
    return max(candidates)[1]


def evaluate(model, examples, windows_of, device):
    total = torch.zeros(2, device=device)
    for example in examples[dist.get_rank() :: dist.get_world_size()]:
        answer = predict(model, example, windows_of(example), device)
        total += torch.tensor(squad.score(answer, example), device=device)
    dist.all_reduce(total)
    exact, f1 = (100 * total / len(examples)).tolist()
    line = f"exact match {exact:.2f}  F1 {f1:.2f}  on {len(examples)} questions"
    ranks.say(line)
    results.report(notes=[line])


def fine_tune(arguments, device):
    examples = squad.read(arguments.train)
    dev = squad.read(arguments.dev) if arguments.dev else []
    model, tokenizer = load(arguments.model)

    def windows_of(example):
        return list(squad.windows(example, tokenizer, arguments.length, arguments.stride))

    windows, answered = [], 0
    for example in examples:
        own = windows_of(example)
        answered += any(window.span[0] for window in own)
        windows += [squad.Window(w.ids, w.context_at, [], w.span) for w in own]  # offsets are big
    ranks.say(f"{len(examples)} questions in {len(windows)} windows; {answered} with an answer")
    if arguments.tiny:
        results.report(values=[results.value("answers found in tokens", len(examples), answered)])
    if arguments.steps is None:
        per_step = arguments.global_batch_size or arguments.batch_size * dist.get_world_size()
        arguments.steps = math.ceil(EPOCHS * len(windows) / per_step)

    def loss_of(model, number):
        batch = [windows[row] for row in loop.rows(number, arguments.batch_size, len(windows))]
        starts, ends = torch.tensor([window.span for window in batch], device=device).T
        return model(**inputs(batch, device), start_positions=starts, end_positions=ends).loss

    loop.train(model, loss_of, arguments, device, unit="sequences")
    if arguments.output and dist.get_rank() == 0:
        model.save_pretrained(arguments.output)
        tokenizer.save_pretrained(arguments.output)
    if dev:
        evaluate(model.eval(), dev, windows_of, device)


if __name__ == "__main__":
    tuning.run(parse_arguments(), fine_tune, tiny.write)
