#!/usr/bin/env bash
# start_ft.sh [--OPTION...]: fine-tunes ChatGLM3-6B, after download_dataset_model.sh.
# Options go to the program; see --help. For LORA, ENABLE_FP8, ZERO and the folders, see
# common/finetune/launch.sh; for several nodes, common/launch.sh.
# shellcheck source-path=SCRIPTDIR source=../../common/launch.sh
source "$(dirname "$0")/../../common/launch.sh"
# shellcheck source-path=SCRIPTDIR source=../../common/finetune/launch.sh
source "$COMMON/finetune/launch.sh"

ARGUMENTS='[--OPTION...]'
[[ ${1:--} == -* ]] || usage "$ARGUMENTS" "unexpected argument '$1'"

finetune chatglm3 models/chatglm3-6b datasets/AdvertiseGen/train.json \
  --max-length=256 --steps=3000 --save-every=500 --learning-rate=5e-5 "$@"
