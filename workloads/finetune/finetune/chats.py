"""How each family marks the turns of a dialogue: `start`, `head(role)` and `end`."""

import sentencepiece
import transformers

from finetune import models


def load(folder):
    family = models.settings(folder, "config.json").get("model_type")
    generation = models.settings(folder, "generation_config.json")
    if family == "baichuan" or "user_token_id" in generation:
        return Baichuan(folder, generation)
    tokenizer = transformers.AutoTokenizer.from_pretrained(str(folder), **models.trust(folder))
    return ChatGLM(tokenizer) if family == "chatglm" else Plain(tokenizer)


class Baichuan:
    """Reads SentencePiece's file itself: Baichuan2's wrapper of 2023 fails in transformers 4.34."""

    start = ()

    def __init__(self, folder, generation):
        pieces = sentencepiece.SentencePieceProcessor(model_file=str(folder / "tokenizer.model"))
        self.encode, self.decode, self.end = pieces.encode, pieces.decode, pieces.eos_id()
        self.marks = {
            "system": [],
            "user": [generation.get("user_token_id", 195)],
            "assistant": [generation.get("assistant_token_id", 196)],
        }
        self.stops = [self.end]

    def head(self, role):
        return self.marks[role]


class ChatGLM:
    def __init__(self, tokenizer):
        self.tokenizer, self.decode = tokenizer, tokenizer.decode
        self.encode = tokenizer.tokenizer.encode
        self.start, self.end = tokenizer.get_prefix_tokens(), tokenizer.eos_token_id
        self.stops = [self.end, *map(tokenizer.get_command, ["<|user|>", "<|observation|>"])]

    def head(self, role):
        return self.tokenizer.build_single_message(role, "", "")


class Plain:
    """For any other family: each turn follows its role's name."""

    def __init__(self, tokenizer):
        self.tokenizer, self.decode, self.end = tokenizer, tokenizer.decode, tokenizer.eos_token_id
        self.start = [] if tokenizer.bos_token_id is None else [tokenizer.bos_token_id]
        self.stops = [self.end]

    def encode(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False)

    def head(self, role):
        return self.encode(f"\n{role}:\n")
