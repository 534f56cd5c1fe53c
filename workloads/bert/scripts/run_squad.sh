#!/usr/bin/env bash
# Fine-tunes what download_dataset_model.sh fetched, and scores it on the development set.
# Options go to run_squad.py; see its --help. Run it again to resume. MODEL names another BERT.
# --tiny needs no download. For several nodes, see common/launch.sh.
# shellcheck source-path=SCRIPTDIR source=../../common/launch.sh
source "$(dirname "$0")/../../common/launch.sh"
[[ ${1:--} == -* ]] || usage "[--tiny] [OPTION...]" "not an option: $1"

model=${MODEL:-google-bert/bert-large-uncased}
name=$DATA_DIR/bert/${model##*/}
files=(--model "$name" --checkpoints "$name-squad/checkpoints" --output "$name-squad/model"
  --train "$DATA_DIR/bert/squad/train-v1.1.json" --dev "$DATA_DIR/bert/squad/dev-v1.1.json")
[[ " $* " != *" --tiny "* ]] || files=()

launch "$(dirname "$0")/../run_squad.py" "${files[@]}" "$@"
