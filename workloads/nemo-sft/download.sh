#!/usr/bin/env bash
# Step 1 of 4. Downloads a model and the Dolly instructions, and splits those for NeMo:
#   ./download.sh chatglm3
here=$(dirname "$0")
# shellcheck source-path=SCRIPTDIR source=../common/launch.sh
source "$here/../common/launch.sh"
# shellcheck source-path=SCRIPTDIR source=models.sh
source "$here/models.sh"

choose_model "${1:-}"
(($# == 1)) || usage "$arguments"
# ChatGLM3 has its weights in two formats, and Baichuan2 in one.
format='*.bin*'
[[ $model != chatglm3 ]] || format='*.safetensors*'
run python3 -m demo.hub "$repository" "$weights" --only '*config.json' '*.py' 'tokenizer*' \
  'special_tokens*' "$format"
run python3 -m demo.hub databricks/databricks-dolly-15k "$dataset" --dataset --only '*.jsonl'
run python3 "$here/prepare.py" "$dataset/databricks-dolly-15k.jsonl" "$dataset"
