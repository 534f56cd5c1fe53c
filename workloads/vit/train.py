"""Trains a torchvision classifier on fake ImageNet. Start it with start_vit.sh."""

import argparse
import json
import os
import sys
import time

import torch
import torch.distributed as dist
from torchvision import models

PATTERN_SIZE = 8


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="vit_b_16", help="a torchvision name, or vit_mini")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--image-size", type=int, default=224)
    parser.add_argument("--classes", type=int, default=1000)
    parser.add_argument("--batch-size", type=int, default=128, help="per rank")
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--learning-rate", type=float, default=3e-4)
    return parser.parse_args()


def build_model(name, image_size, classes):
    if name == "vit_mini":
        size = {"num_layers": 2, "num_heads": 4, "hidden_dim": 64, "mlp_dim": 128}
        return models.VisionTransformer(image_size, patch_size=8, num_classes=classes, **size)
    options = {"image_size": image_size} if name.startswith("vit_") else {}
    return models.get_model(name, num_classes=classes, **options)


def fake_batches(arguments, device):
    """Each class is a pattern under fresh noise, so that there is something to learn."""
    torch.manual_seed(0)
    patterns = torch.randn(arguments.classes, 3, PATTERN_SIZE, PATTERN_SIZE).to(device)
    torch.manual_seed(1 + dist.get_rank())
    for _ in range(arguments.steps):
        labels = torch.randint(arguments.classes, (arguments.batch_size,), device=device)
        images = torch.nn.functional.interpolate(patterns[labels], size=arguments.image_size)
        yield images + torch.randn_like(images), labels


def train(arguments, device):
    on_gpu = device.type == "cuda"
    torch.manual_seed(0)
    model = build_model(arguments.model, arguments.image_size, arguments.classes).to(device)
    model = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=arguments.learning_rate)
    losses = []
    started = time.monotonic()
    for step, (images, labels) in enumerate(fake_batches(arguments, device), 1):
        with torch.autocast(device.type, dtype=torch.bfloat16, enabled=on_gpu):
            loss = torch.nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
        if step % 10 == 0 and dist.get_rank() == 0:
            value, now = loss.item(), time.monotonic()
            rate = 10 * arguments.batch_size * dist.get_world_size() / (now - started)
            print(f"step {step}  loss {value:.4f}  {rate:.0f} images/s", flush=True)
            started = now
    return [loss.item() for loss in losses]


def main():
    arguments = parse_arguments()
    device = torch.device("cpu")
    if arguments.device == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    elif os.environ["WORLD_SIZE"] == os.environ["LOCAL_WORLD_SIZE"]:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"  # the cluster's interface may not exist here
    dist.init_process_group("nccl" if arguments.device == "cuda" else "gloo")
    losses = train(arguments, device)
    if dist.get_rank() == 0 and "IMGFORGE_RESULT" in os.environ:
        with open(os.environ["IMGFORGE_RESULT"], "w") as file:
            json.dump({"losses": losses}, file)


def leave():
    """Destroying a gloo group deadlocks torch 2.3 now and then, so it ends with the process."""
    dist.barrier()
    if dist.get_backend() == "gloo":
        sys.stdout.flush()
        os._exit(0)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
    leave()
