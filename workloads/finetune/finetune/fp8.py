"""FP8 matrix products, through Transformer Engine."""

import importlib.util

import torch

MULTIPLE = 16  # of both sides of a matrix
LEFT_ALONE = ("lm_head", "output_layer", "lora_")


def obstacle(device):
    """Why FP8 cannot run here, or None."""
    if device != "cuda":
        return "FP8 needs a GPU"
    if torch.cuda.get_device_capability() < (8, 9):
        return "FP8 needs a GPU of compute capability 8.9 or later"
    if not importlib.util.find_spec("transformer_engine"):
        return "FP8 needs Transformer Engine, which is not installed"
    return None


def convert(model):
    """Swaps the linear layers, whose parameters keep their names. Returns how many."""
    import transformer_engine.pytorch as te

    names = [
        name
        for name, layer in model.named_modules()
        if isinstance(layer, torch.nn.Linear)
        and not any(part in name for part in LEFT_ALONE)
        and not any(side % MULTIPLE for side in layer.weight.shape)
    ]
    if not names:
        raise SystemExit(f"--fp8: no linear layer has sides that are multiples of {MULTIPLE}")
    for name in names:
        old = model.get_submodule(name)
        new = te.Linear(
            old.in_features,
            old.out_features,
            bias=old.bias is not None,
            params_dtype=old.weight.dtype,
        )
        for key, parameter in old.named_parameters():
            getattr(new, key).requires_grad_(parameter.requires_grad).data.copy_(parameter.data)
        parent, _, child = name.rpartition(".")
        setattr(model.get_submodule(parent), child, new)
    return len(names)


def autocast():
    import transformer_engine.pytorch as te
    from transformer_engine.common.recipe import DelayedScaling

    return te.fp8_autocast(enabled=True, fp8_recipe=DelayedScaling())
