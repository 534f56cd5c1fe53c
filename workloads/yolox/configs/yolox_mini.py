"""The same model, augmentations and hooks, small enough to train in seconds on generated data."""

_base_ = "./yolox_l_coco.py"

size = (64, 64)
model = {
    "data_preprocessor": {
        "batch_augments": [
            {"type": "BatchSyncRandomResize", "random_size_range": (64, 96), "interval": 10}
        ]
    },
    "backbone": {"deepen_factor": 0.33, "widen_factor": 0.125},
    "neck": {"in_channels": [32, 64, 128], "out_channels": 32, "num_csp_blocks": 1},
    "bbox_head": {"in_channels": 32, "feat_channels": 32, "stacked_convs": 1},
    "test_cfg": {"score_thr": 0.0},  # so young a model is sure of nothing, and NMS needs boxes
}

loading = {"batch_size": 8, "num_workers": 0, "persistent_workers": False}
train_dataloader = {**_base_.train_dataloader, **loading}
val_dataloader = {**_base_.val_dataloader, **loading}
for step in train_dataloader["dataset"]["pipeline"] + val_dataloader["dataset"]["pipeline"]:
    step.update({key: size for key in ("img_scale", "scale") if key in step})
    if "border" in step:
        step.update(border=(-size[0] // 2, -size[1] // 2), scaling_ratio_range=(0.8, 1.2))

train_cfg = {"max_epochs": 6, "val_interval": 6}
optim_wrapper = {"optimizer": {"lr": 0.01}}
auto_scale_lr = {"enable": False}
param_scheduler = [{"type": "mmdet.QuadraticWarmupLR", "by_epoch": False, "begin": 0, "end": 4}]
custom_hooks = [hook for hook in _base_.custom_hooks if hook["type"] != "YOLOXModeSwitchHook"]
default_hooks = {"checkpoint": {"interval": 6}, "logger": {"interval": 4}}
randomness = {"seed": 0}
log_level = "WARNING"
