"""Two ways to take an optimizer step and keep a checkpoint: torch's own, and DeepSpeed's."""

import contextlib
import json
import os
import re
import shutil
from pathlib import Path

import torch
import torch.distributed as dist

CLIP = 1.0


class TorchEngine:
    """Every rank holds the whole model, so any number of ranks can resume a checkpoint."""

    def __init__(self, model, arguments, device, passes):
        self.module, self.device, self.passes = model.to(device), device, passes
        self.model = torch.nn.parallel.DistributedDataParallel(self.module)
        self.trained = [p for p in model.parameters() if p.requires_grad]
        self.optimizer = torch.optim.AdamW(self.trained, lr=arguments.learning_rate)

    def backward(self, loss_of, last):
        """One of a step's passes. The last one moves the weights."""
        with contextlib.nullcontext() if last else self.model.no_sync():
            on_gpu = self.device.type == "cuda"
            with torch.autocast(self.device.type, dtype=torch.bfloat16, enabled=on_gpu):
                loss = loss_of(self.model)
            (loss / self.passes).backward()
        if last:
            torch.nn.utils.clip_grad_norm_(self.trained, CLIP)
            self.optimizer.step()
            self.optimizer.zero_grad()
        return loss.detach()

    def save(self, folder, step):
        """Frozen weights are left out. The file is replaced whole, so a kill cannot spoil it."""
        if dist.get_rank() == 0:
            parameters = self.module.named_parameters(remove_duplicate=False)
            frozen = {name for name, p in parameters if not p.requires_grad}
            weights = {
                name: tensor
                for name, tensor in self.module.state_dict().items()
                # Transformer Engine pickles its FP8 scales there, and finds them again by itself.
                if name not in frozen and not name.endswith("._extra_state")
            }
            state = {"step": step, "model": weights, "optimizer": self.optimizer.state_dict()}
            folder.mkdir(parents=True, exist_ok=True)
            with open(folder / "partial.pt", "wb") as file:
                torch.save(state, file)
                os.fsync(file.fileno())
            os.replace(folder / "partial.pt", folder / "latest.pt")
        dist.barrier()

    def restore(self, folder):
        """Returns the number of steps that are done."""
        if not (folder / "latest.pt").exists():
            if (folder / "latest").exists():
                raise SystemExit(f"{folder} holds DeepSpeed's checkpoint; add --deepspeed")
            return 0
        state = torch.load(folder / "latest.pt", map_location="cpu", weights_only=True)
        try:
            found = self.module.load_state_dict(state["model"], strict=False)
        except RuntimeError:  # the same names, in other shapes
            raise _foreign(folder) from None
        if found.unexpected_keys or set(_trained(self.module)) & set(found.missing_keys):
            raise _foreign(folder)
        self.optimizer.load_state_dict(state["optimizer"])
        return state["step"]

    def weights(self):
        """The trained parameters by name, on the CPU of rank 0. Every rank must call it."""
        wanted = _trained(self.module) if dist.get_rank() == 0 else {}
        return {name: p.detach().cpu() for name, p in wanted.items()}


class DeepSpeedEngine:
    """ZeRO shards its checkpoints, so they resume on the same number of ranks."""

    def __init__(self, model, arguments, device, passes):
        import deepspeed

        config = deepspeed_config(arguments.deepspeed, arguments.batch_size, passes)
        config["optimizer"]["params"]["lr"] = arguments.learning_rate
        _refuse_the_unsavable(config, arguments, deepspeed.__version__)
        self.module = model
        # Taken now, since ZeRO-3 empties the parameters.
        self.shapes = {name: list(p.shape) for name, p in _trained(model).items()}
        trained = list(_trained(model).values())
        self.model = deepspeed.initialize(model=model, model_parameters=trained, config=config)[0]
        self.layout = f"ZeRO-{int(self.model.zero_optimization_stage())}"
        self.layout += f" with a world size of {dist.get_world_size()}"

    def backward(self, loss_of, last):
        """DeepSpeed counts the passes itself."""
        loss = loss_of(self.model)
        self.model.backward(loss)
        self.model.step()
        return loss.detach()

    def save(self, folder, step):
        """Keeps one checkpoint: the old one goes once every rank has written the new one."""
        tag = f"global_step{step}"
        if dist.get_rank() == 0:
            shutil.rmtree(folder / tag, ignore_errors=True)  # what a killed run left
        dist.barrier()
        self.model.save_checkpoint(
            str(folder), tag, save_latest=False, exclude_frozen_parameters=True
        )
        dist.barrier()
        if dist.get_rank() == 0:
            run = {"step": step, "layout": self.layout, "shapes": self.shapes}
            (folder / tag / "run.json").write_text(json.dumps(run))
            (folder / "partial").write_text(tag)
            os.replace(folder / "partial", folder / "latest")
            for old in folder.iterdir():
                if old.name != tag and re.fullmatch(r"global_step\d+", old.name):
                    shutil.rmtree(old)
        dist.barrier()

    def restore(self, folder):
        if not (folder / "latest").exists():
            if (folder / "latest.pt").exists():
                raise SystemExit(f"{folder} holds torch's checkpoint; leave out --deepspeed")
            return 0
        tag = (folder / "latest").read_text().strip()
        record = folder / tag / "run.json"
        run = json.loads(record.read_text()) if record.exists() else {}
        if run.get("shapes") != self.shapes:
            raise _foreign(folder)
        if run["layout"] != self.layout:
            raise SystemExit(
                f"{folder} was saved by {run['layout']}, and this is {self.layout}\n"
                "  fix: resume as it was saved, or choose another folder"
            )
        self.model.load_checkpoint(str(folder), tag, load_module_strict=False)
        return run["step"]

    def weights(self):
        from deepspeed import zero

        found = {}
        for name, p in _trained(self.module).items():
            with zero.GatheredParameters(p):  # one at a time, so that a GPU has room
                if dist.get_rank() == 0:
                    found[name] = p.detach().to("cpu", copy=True)
        return found


def _refuse_the_unsavable(config, arguments, version):
    offload = config.get("zero_optimization", {}).get("offload_optimizer", {})
    saving = arguments.checkpoints and dist.get_world_size() > 1
    if saving and offload.get("device") == "nvme" and version.startswith("0.13."):
        raise SystemExit(
            f"DeepSpeed {version} cannot save a checkpoint of NVMe offload from several ranks\n"
            "  fix: offload to CPU memory, or run without --checkpoints"
        )


def refuse_sharded_weights(arguments):
    """For a program that saves or scores its model as it is, which ZeRO-3 leaves empty."""
    config = deepspeed_config(arguments.deepspeed, 1, 1) if arguments.deepspeed else {}
    if config.get("zero_optimization", {}).get("stage") == 3:
        raise SystemExit("this model fits one GPU, and is not trained under ZeRO-3; use stage 2")


def deepspeed_config(path, batch_size, passes):
    """The file's settings, with the batch sizes of this run."""
    try:
        config = {"gradient_clipping": CLIP, **json.loads(Path(path).read_text())}
    except (OSError, ValueError, TypeError) as error:
        raise SystemExit(f"{path} is not a DeepSpeed configuration: {error}") from None
    config.pop("train_batch_size", None)
    config.update(train_micro_batch_size_per_gpu=batch_size, gradient_accumulation_steps=passes)
    optimizer = config.setdefault("optimizer", {"type": "AdamW"})
    options = optimizer.setdefault("params", {})
    offload = config.get("zero_optimization", {}).get("offload_optimizer", {})
    if optimizer["type"].lower() in ("adam", "adamw") and offload.get("device", "none") == "none":
        options.setdefault("torch_adam", True)  # FusedAdam compiles at first use, and needs nvcc
    return config


def _trained(model):
    return {name: p for name, p in model.named_parameters() if p.requires_grad}


def _foreign(folder):
    return SystemExit(f"{folder} holds another model's checkpoint; choose another folder")
