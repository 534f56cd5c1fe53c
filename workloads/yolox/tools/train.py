"""Trains a detector with mmdet's Runner. Start it with dist_train.sh."""

import argparse
import os
import tempfile
from pathlib import Path

from demo import loop, ranks
from mmengine.config import Config, DictAction

DATA_DIR = Path(os.environ.get("DATA_DIR", "/data"))
UPSTREAM_ROOT = "data/coco/"


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("config")
    add("--device", choices=["cuda", "cpu"], default="cuda")
    add("--data", type=Path, default=DATA_DIR / "coco", metavar="FOLDER")
    add("--generate", type=loop.positive, metavar="IMAGES", help="train on generated images")
    add("--work-dir", type=Path, metavar="FOLDER", help="save there, and resume from there")
    add("--no-validation", action="store_true")
    add("--cfg-options", nargs="+", action=DictAction, default={}, metavar="KEY=VALUE")
    return parser.parse_args()


def read_config(name):
    import mmdet

    shipped = Path(mmdet.__file__).parent / ".mim"
    for path in (Path(name), shipped / name, shipped / "configs" / name):
        if path.is_file():
            return Config.fromfile(str(path))
    raise SystemExit(f"there is no config {name}\n  fix: name a file, or one in {shipped}/configs")


def point_at(root, node):
    """mmdet's configs repeat the data's path in many places."""
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        if isinstance(value, (dict, list)):
            point_at(root, value)
        elif isinstance(value, str) and value.startswith(UPSTREAM_ROOT):
            if not (root / "annotations").is_dir():
                raise SystemExit(
                    f"{root} holds no COCO\n  fix: run download_dataset.sh, or pass --data"
                )
            node[key] = f"{root}/{value[len(UPSTREAM_ROOT) :]}"


def configure(arguments, scratch):
    config = read_config(arguments.config)
    config.launcher = "pytorch"
    usual = scratch if arguments.generate else DATA_DIR / "checkpoints"
    config.setdefault("work_dir", str(usual / Path(arguments.config).stem))
    config.merge_from_dict(arguments.cfg_options)
    config.work_dir = str(arguments.work_dir or config.work_dir)
    # Given both, mmengine would take the starting weights for a checkpoint to resume.
    if "resume" not in arguments.cfg_options:
        config.resume = Path(config.work_dir, "last_checkpoint").exists()
        config.load_from = None if config.resume else config.get("load_from")
    config.test_cfg = config.test_dataloader = config.test_evaluator = None
    if arguments.no_validation:
        config.val_cfg = config.val_dataloader = config.val_evaluator = None
    for key in ("train_dataloader", "val_dataloader", "val_evaluator"):
        point_at(scratch / "coco" if arguments.generate else arguments.data, config[key] or [])
    if arguments.device == "cpu":
        wrapper = config.optim_wrapper.items()
        config.optim_wrapper = {k: v for k, v in wrapper if k not in ("dtype", "loss_scale")}
        config.optim_wrapper.type = "OptimWrapper"  # loss scaling needs a GPU
        config.model_wrapper_cfg = {"device_ids": None, "broadcast_buffers": False}
    return config


def train(arguments, device, scratch):
    import shapes
    import watch
    from mmengine.runner import Runner

    if arguments.generate:
        shapes.generate(scratch / "coco", arguments.generate)
    config = configure(arguments, scratch)
    if config.val_cfg is not None:
        watch.try_nms(device)
    runner = Runner.from_cfg(config)
    runner.register_hook(watch.Progress(config.default_hooks.logger.interval))
    if arguments.generate and config.val_cfg is not None and "nms" in config.model.test_cfg:
        runner.register_hook(watch.Predictions(config.model.test_cfg.nms.iou_threshold))
    runner.train()


def main():
    arguments = parse_arguments()
    device = ranks.join(arguments.device)
    with tempfile.TemporaryDirectory() as scratch:
        train(arguments, device, Path(scratch))
    ranks.leave()


if __name__ == "__main__":
    main()
