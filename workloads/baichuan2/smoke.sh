#!/usr/bin/env bash
# smoke.sh [--device=cuda]: trains an adapter, saves, loads and generates, on a tiny Llama.
# With MODEL_DIR, it trains an adapter on that model, through the model's own code.
# shellcheck source-path=SCRIPTDIR source=../../common/launch.sh
source "$(dirname "$0")/../../common/launch.sh"

[[ -z ${MODEL_DIR:-} ]] || MODEL_DIR=$(realpath -m "$MODEL_DIR")
cd "$(dirname "$0")" || exit
run python3 -m finetune.smoke Baichuan2 start.sh --lora "$@"
