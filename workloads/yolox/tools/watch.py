"""What is observed of a run: its losses and throughput, and that NMS does its work."""

import time

import torch
from demo import ranks, results
from mmcv.ops import nms
from mmengine.hooks import Hook
from torchvision.ops import box_iou


def try_nms(device):
    """Training never calls it, so a missing kernel would show only hours in, at validation."""
    boxes = torch.tensor([[0.0, 0, 10, 10], [1, 1, 11, 11], [20, 20, 30, 30]], device=device)
    try:
        _, kept = nms(boxes, torch.tensor([0.8, 0.9, 0.7], device=device), 0.5)
    except RuntimeError as error:
        raise SystemExit(
            f"mmcv cannot run NMS on {device.type}, so validation would fail\n  {error}\n"
            "  fix: build mmcv on a base that has nvcc, or pass --no-validation"
        ) from None
    results.report(values=[results.value("the boxes that NMS keeps", [1, 2], kept.tolist())])


class Progress(Hook):
    def __init__(self, every):
        self.every, self.losses = every, []

    def before_train(self, runner):
        if runner.iter:
            ranks.say(f"resuming after step {runner.iter}")

    def before_train_epoch(self, runner):
        self.images, self.since = 0, time.monotonic()

    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        self.losses.append(outputs["loss"].item())
        self.images += len(data_batch["inputs"]) * runner.world_size
        if (batch_idx + 1) % self.every == 0 or self.end_of_epoch(
            runner.train_dataloader, batch_idx
        ):
            rate = self.images / (time.monotonic() - self.since)
            ranks.say(f"step {runner.iter + 1}  loss {self.losses[-1]:.6f}  {rate:.1f} images/s")
            self.before_train_epoch(runner)

    def after_val_epoch(self, runner, metrics=None):
        if "coco/bbox_mAP" in metrics:
            ranks.say(f"epoch {runner.epoch}  mAP {metrics['coco/bbox_mAP']}")

    def after_train(self, runner):
        results.report(losses=self.losses)


class Predictions(Hook):
    """For generated data, in which every image holds a box."""

    def __init__(self, threshold):
        self.threshold = threshold
        self.images = self.empty = self.boxes = self.overlaps = 0

    def after_val_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        for found in (sample.pred_instances for sample in outputs):
            overlap = box_iou(found.bboxes.float(), found.bboxes.float()).triu(1)
            same_class = found.labels[:, None] == found.labels
            self.overlaps += int((overlap[same_class] > self.threshold + 0.01).sum())
            self.images += 1
            self.empty += not len(found)
            self.boxes += len(found)

    def after_train(self, runner):
        results.report(
            notes=[f"it predicted {self.boxes} boxes in {self.images} images"],
            values=[
                results.value("each image gets boxes", True, self.images > 0 and not self.empty),
                results.value("predicted boxes that NMS should have merged", 0, self.overlaps),
            ],
        )
