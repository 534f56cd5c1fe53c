#!/usr/bin/env bash
# Trains YOLOX-L on COCO 2017, on every GPU of this node, and resumes from its last epoch:
#   ./download_dataset.sh && tools/dist_train.sh
#   tools/dist_train.sh configs/yolox/yolox_s_8xb8-300e_coco.py 4 --cfg-options train_cfg.max_epochs=50
# CONFIG is a file, or one of those that mmdet ships. Options go to train.py; see its --help.
# ../../common/launch.sh says how to use several nodes.
here=$(dirname "$0")
# shellcheck source-path=SCRIPTDIR source=../../common/launch.sh
source "$here/../../common/launch.sh"

form="[CONFIG [GPUS]] [--OPTION...]"
config=$here/../configs/yolox_l_coco.py
if [[ ${1:--} != -* ]]; then
  [[ $1 == *.py ]] || usage "$form" "CONFIG is a .py file, and $1 is not"
  config=$1
  shift
fi
if [[ ${1:--} != -* ]]; then
  [[ $1 =~ ^[1-9][0-9]*$ ]] || usage "$form" "GPUS is a number from 1 up, and $1 is not"
  RANKS=$1
  shift
fi
# mmengine takes any GPU that it sees.
[[ " $* " != *" --device"[=\ ]"cpu "* ]] || export CUDA_VISIBLE_DEVICES=

launch "$here/train.py" "$config" "$@"
