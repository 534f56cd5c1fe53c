#!/usr/bin/env bash
# Downloads ChatGLM3-6B and the AdvertiseGen data set into DATA_DIR. HF_ENDPOINT names a mirror.
# shellcheck source-path=SCRIPTDIR source=../../common/launch.sh
source "$(dirname "$0")/../../common/launch.sh"

(($# == 0)) || usage '' 'this script takes no arguments'

# The repository holds its weights twice, in two formats.
run python3 -m demo.hub THUDM/chatglm3-6b "${MODEL_DIR:-$DATA_DIR/models/chatglm3-6b}" \
  --only '*.safetensors' '*.json' '*.py' '*.model' '*LICENSE*' --require '*.safetensors'
run python3 -m demo.hub shibing624/AdvertiseGen "$DATA_DIR/datasets/AdvertiseGen" --dataset \
  --require train.json
