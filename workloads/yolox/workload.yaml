description: YOLOX-L trained on COCO 2017 through MMDetection, with mmcv's compiled ops
workspace: mmdetection
needs: [common]
pip: [torch, torchvision, "mmdet>=3", "mmcv>=2", mmengine]
smoke:
  command: [bash, tools/dist_train.sh, configs/yolox_mini.py, "1", --device=cpu, --generate=32]
  gpu_command: [bash, tools/dist_train.sh, configs/yolox_mini.py, --generate=256]
  passes: loss-falls
  timeout: 300
