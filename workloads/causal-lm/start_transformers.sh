#!/usr/bin/env bash
# Trains Llama or Mixtral through transformers. Real weights train under DeepSpeed's ZeRO-3:
#   ./download_dataset.sh llama3-8b --weights && ./start_transformers.sh llama3-8b
# Tiny models start from random weights and need no download:
#   RANKS=1 ./start_transformers.sh tiny-llama2,tiny-llama3,tiny-mixtral --device=cpu
# Further arguments go to lm/train.py. ../common/launch.sh says how to use several nodes.
here=$(dirname "$0")
# shellcheck source-path=SCRIPTDIR source=../common/launch.sh
source "$here/../common/launch.sh"
# shellcheck source-path=SCRIPTDIR source=lm/models.sh
source "$here/lm/models.sh"

arguments="$MODELS|tiny-llama2|tiny-llama3|tiny-mixtral [OPTION...]"
tiny='tiny-(llama2|llama3|mixtral)'
(($#)) || usage "$arguments"
if [[ $1 =~ ^$tiny(,$tiny)*$ ]]; then
  options=(--tiny="$1" --length=32 --batch-size=8 --steps=24 --learning-rate=0.005)
else
  choose_model "$1" || usage "$arguments" "there is no model $1"
  need "$weights/config.json" "run ./download_dataset.sh $model --weights"
  options=(--weights="$weights" --tokens="$tokens.bin" --deepspeed="$here/lm/zero3.json"
    --checkpoints="$DATA_DIR/checkpoints/transformers/$model")
fi
launch "$here/lm/train.py" "${options[@]}" "${@:2}"
