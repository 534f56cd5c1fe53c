"""A tiny random Llama, and dialogues that it can learn."""

import io
import json

import sentencepiece
import torch
import transformers

COLOURS = {"grass": "green", "snow": "white", "coal": "black", "blood": "red"}
LESSONS = {f"Describe {thing}": f"It is {colour}." for thing, colour in COLOURS.items()}


def write_dialogues(path):
    records = [{"content": question, "summary": reply} for question, reply in LESSONS.items()]
    path.write_text(json.dumps(records))


def write_model(folder):
    """Its tokenizer is SentencePiece, like both families', and marks turns as Baichuan2's."""
    proto = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*LESSONS, *LESSONS.values()]),
        model_writer=proto,
        model_type="bpe",
        vocab_size=64,
        control_symbols=["<user>", "<assistant>"],
        num_threads=1,
        minloglevel=2,
    )
    pieces = sentencepiece.SentencePieceProcessor(model_proto=proto.getvalue())
    config = transformers.LlamaConfig(
        vocab_size=len(pieces),
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
    )
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(config)
    # LoRA leaves these two alone, and could not make a model sure of a token with smaller ones.
    for layer in (model.get_input_embeddings(), model.get_output_embeddings()):
        torch.nn.init.normal_(layer.weight, std=0.2)
    model.save_pretrained(folder)
    (folder / "tokenizer.model").write_bytes(proto.getvalue())
    marks = {f"{role}_token_id": pieces[f"<{role}>"] for role in ("user", "assistant")}
    (folder / "generation_config.json").write_text(json.dumps(marks))
