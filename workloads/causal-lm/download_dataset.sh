#!/usr/bin/env bash
# Downloads a model's tokenizer and one shard of C4, and turns the text into tokens:
#   HF_TOKEN=... ./download_dataset.sh llama3-8b     # the models' repositories are gated
#   ./download_dataset.sh llama3-8b --weights        # and the weights, for start_transformers.sh
# CORPUS names a file of your own in C4's place: JSON lines with a "text", gzipped or not.
here=$(dirname "$0")
# shellcheck source-path=SCRIPTDIR source=../common/launch.sh
source "$here/../common/launch.sh"
# shellcheck source-path=SCRIPTDIR source=lm/models.sh
source "$here/lm/models.sh"

arguments="[$MODELS] [--weights]"
[[ ${1:---} != --* ]] || set -- llama2-7b "$@"
choose_model "$1" || usage "$arguments" "there is no model $1"
[[ $# == 1 || ${*:2} == --weights ]] || usage "$arguments"

run python3 -m demo.hub "$repository" "$tokenizer" --only config.json 'tokenizer*' 'special_tokens*'
if (($# == 2)); then
  run python3 -m demo.hub "$repository" "$weights" --only config.json 'model*.safetensors*'
fi
if [[ -z ${CORPUS:-} ]]; then
  shard=en/c4-train.00000-of-01024.json.gz
  CORPUS=$DATA_DIR/c4/$shard
  run python3 -m demo.hub allenai/c4 "$DATA_DIR/c4" --dataset --only "$shard"
fi
run python3 "$here/lm/prepare.py" "$CORPUS" "$tokenizer" "$tokens"
