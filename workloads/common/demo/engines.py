"""Two ways to take an optimizer step and keep a checkpoint: torch's own, and DeepSpeed's."""

import contextlib
import json
import os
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
            frozen = {name for name, p in self.module.named_parameters() if not p.requires_grad}
            weights = {k: v for k, v in self.module.state_dict().items() if k not in frozen}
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
            return 0
        state = torch.load(folder / "latest.pt", map_location="cpu", weights_only=True)
        found = self.module.load_state_dict(state["model"], strict=False)
        trained = {name for name, p in self.module.named_parameters() if p.requires_grad}
        if found.unexpected_keys or trained & set(found.missing_keys):
            raise SystemExit(f"{folder} holds another model's checkpoint; choose another folder")
        self.optimizer.load_state_dict(state["optimizer"])
        return state["step"]


class DeepSpeedEngine:
    """ZeRO shards its checkpoints, so they resume on the same number of ranks."""

    def __init__(self, model, arguments, device, passes):
        import deepspeed

        config = {
            "gradient_clipping": CLIP,
            **json.loads(Path(arguments.deepspeed).read_text()),
            "train_micro_batch_size_per_gpu": arguments.batch_size,
            "gradient_accumulation_steps": passes,
        }
        optimizer = config.setdefault("optimizer", {"type": "AdamW"})
        optimizer.setdefault("params", {})["lr"] = arguments.learning_rate
        trained = [p for p in model.parameters() if p.requires_grad]
        self.model = deepspeed.initialize(model=model, model_parameters=trained, config=config)[0]

    def backward(self, loss_of, last):
        """DeepSpeed counts the passes itself."""
        loss = loss_of(self.model)
        self.model.backward(loss)
        self.model.step()
        return loss.detach()

    def save(self, folder, step):
        self.model.save_checkpoint(str(folder), client_state={"step": step})

    def restore(self, folder):
        if not (folder / "latest").exists():
            return 0
        return self.model.load_checkpoint(str(folder))[1]["step"]
