"""Trains Llama or Mixtral through transformers. Start it with start_transformers.sh."""

import argparse
import copy
import importlib.util
import json
from pathlib import Path

import numpy as np
import torch
import transformers
from demo import loop, ranks, results

VOCABULARY = 64
SIZE = {"num_hidden_layers": 2, "hidden_size": 64, "intermediate_size": 128}
EXPERTS = {"num_local_experts": 4, "output_router_logits": True}
TINY = {
    "tiny-llama2": ("llama", {"num_key_value_heads": 4}),
    "tiny-llama3": ("llama", {"num_key_value_heads": 2, "rope_theta": 500000.0}),
    "tiny-mixtral": ("mixtral", {"num_key_value_heads": 2, **EXPERTS}),
}


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--weights", type=Path, metavar="FOLDER")
    source.add_argument("--tiny", type=lambda text: text.split(","), help=",".join(TINY))
    parser.add_argument("--tokens", type=Path, metavar="FILE", help="by default, generated ones")
    parser.add_argument("--length", type=loop.positive, default=4096, help="tokens in a sample")
    loop.add_arguments(parser, batch_size=1, learning_rate=2e-5)
    arguments = parser.parse_args()
    if set(arguments.tiny or ()) - set(TINY):
        parser.error(f"--tiny takes {', '.join(TINY)}")
    tokens = arguments.tokens
    if tokens and (not tokens.is_file() or tokens.stat().st_size < 4 * arguments.length):
        parser.error(f"{tokens} is missing or shorter than a sample; run download_dataset.sh")
    if arguments.deepspeed and not importlib.util.find_spec("deepspeed"):
        parser.error("add deepspeed to the image, or pass --deepspeed= if the model fits one GPU")
    return arguments


def tiny_model(name):
    family, options = TINY[name]
    config = transformers.AutoConfig.for_model(
        family, vocab_size=VOCABULARY, num_attention_heads=4, **SIZE, **options
    )
    return transformers.AutoModelForCausalLM.from_config(config)


def real_model(arguments):
    sharding = None
    if arguments.deepspeed:
        from transformers.integrations import HfDeepSpeedConfig

        # While this object lives, ZeRO-3 shards the weights as they load.
        config = json.loads(Path(arguments.deepspeed).read_text())
        sharding = HfDeepSpeedConfig({**config, "train_micro_batch_size_per_gpu": 1})
    model = transformers.AutoModelForCausalLM.from_pretrained(arguments.weights)
    model.gradient_checkpointing_enable({"use_reentrant": sharding is not None})
    if sharding and sharding.is_zero3() and model.config.model_type == "mixtral":
        from deepspeed.utils import set_z3_leaf_modules
        from transformers.models.mixtral.modeling_mixtral import MixtralSparseMoeBlock

        # Ranks choose different experts, and would wait for each other's weights for ever.
        set_z3_leaf_modules(model, [MixtralSparseMoeBlock])
    return model


def batches(arguments):
    """Returns the function that gives the tokens of batch `number`."""
    size, length = arguments.batch_size, arguments.length
    if not arguments.tokens:  # counting from a random start, which a model can learn
        return lambda _: (torch.randint(VOCABULARY, (size, 1)) + torch.arange(length)) % VOCABULARY
    tokens = np.memmap(arguments.tokens, dtype=np.int32, mode="r")
    samples = tokens[: len(tokens) // length * length].reshape(-1, length)
    return lambda number: torch.tensor(samples[loop.rows(number, size, len(samples))]).long()


def train(model, arguments, device):
    batch = batches(arguments)

    def loss_of(model, number):
        tokens = batch(number).to(device)
        return model(input_ids=tokens, labels=tokens, use_cache=False).loss

    return loop.train(model, loss_of, arguments, device, "tokens", arguments.length)[1]


def main():
    arguments = parse_arguments()
    device = ranks.join(arguments.device)
    if arguments.weights:
        train(real_model(arguments), arguments, device)
    for name in arguments.tiny or ():
        ranks.say(name)
        torch.manual_seed(0)
        own = copy.copy(arguments)
        own.checkpoints = arguments.checkpoints and arguments.checkpoints / name
        losses = train(tiny_model(name), own, device)
        if losses:  # the models share one list of losses, in which one could hide another
            halved = losses[-1] < losses[0] / 2
            results.report(values=[results.value(f"the loss of {name} halves", True, halved)])
    ranks.leave()


if __name__ == "__main__":
    main()
