"""Loads a model from a local folder, and saves what was trained."""

import json
import os
import shutil
from pathlib import Path

import safetensors.torch
import torch
import transformers

ADAPTER = "adapter_config.json"
LORA_TARGETS = {"baichuan": ["W_pack"], "chatglm": ["query_key_value"]}
WEIGHTS = (".safetensors", ".bin", ".pt", ".pth", ".h5", ".msgpack", ".onnx", ".index.json")


def settings(folder, name):
    path = folder / name
    try:
        return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
    except ValueError as error:
        raise SystemExit(f"{path} is not JSON: {error}\n  fix: download it again") from None


def require(folder, fix):
    if not (folder / "config.json").is_file():
        raise SystemExit(f"{folder} holds no model: it has no config.json\n  fix: {fix}")


def trust(folder):
    """The code in this folder may run. Code that it names in another repository may not."""
    for name in ("config.json", "tokenizer_config.json"):
        classes = settings(folder, name).get("auto_map", {})
        if "--" in json.dumps(classes):
            raise SystemExit(
                f"{folder / name}: auto_map names code in another repository\n"
                "  fix: copy that code into the folder, and remove 'OWNER/NAME--' from auto_map"
            )
    return {"trust_remote_code": True, "local_files_only": True}


def load(folder, dtype):
    return transformers.AutoModelForCausalLM.from_pretrained(
        str(folder.resolve()), torch_dtype=dtype, **trust(folder)
    )


def with_lora(model, rank):
    import peft

    targets = LORA_TARGETS.get(model.config.model_type, "all-linear")
    config = peft.LoraConfig(
        task_type="CAUSAL_LM", r=rank, lora_alpha=32, lora_dropout=0.1, target_modules=targets
    )
    model = peft.get_peft_model(model, config)
    for parameter in model.parameters():
        if parameter.requires_grad:  # 16 bits would round small steps away
            parameter.data = parameter.data.float()
    return model


def save_adapter(model, weights, output):
    model.save_pretrained(str(output), state_dict=weights, save_embedding_layers=False)


def save_whole(model, weights, base, output):
    """The base's tokenizer and code are copied as they are, so the result stands alone."""
    output.mkdir(parents=True, exist_ok=True)
    stored = model.state_dict()
    buffers = {name: tensor.cpu() for name, tensor in model.named_buffers() if name in stored}
    tensors = {name: tensor.contiguous() for name, tensor in {**buffers, **weights}.items()}
    safetensors.torch.save_file(tensors, str(output / "partial"), metadata={"format": "pt"})
    os.replace(output / "partial", output / "model.safetensors")
    for path in base.iterdir():
        if path.is_file() and not path.name.endswith(WEIGHTS):
            shutil.copyfile(path, output / path.name)


def base_of(result):
    """The folder with the tokenizer: the result itself, unless that is an adapter."""
    return Path(settings(result, ADAPTER).get("base_model_name_or_path", result))


def load_result(result, device):
    base = base_of(result)
    model = load(base, torch.bfloat16 if device == "cuda" else torch.float32)
    if base != result:
        import peft

        model = peft.PeftModel.from_pretrained(model, str(result)).merge_and_unload()
    return model.to(device).eval()
