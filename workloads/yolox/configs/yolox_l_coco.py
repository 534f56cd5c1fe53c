"""mmdet's YOLOX-L, sized for GPUs with plenty of memory."""

_base_ = "mmdet::yolox/yolox_l_8xb8-300e_coco.py"

train_dataloader = {"batch_size": 24, "num_workers": 8}
optim_wrapper = {"type": "AmpOptimWrapper", "dtype": "float16", "loss_scale": "dynamic"}
auto_scale_lr = {"enable": True}  # the base's learning rate is for 64 images a step
default_hooks = {"checkpoint": {"interval": 1}}
