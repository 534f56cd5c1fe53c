#!/usr/bin/env bash
# Downloads BERT-large and SQuAD 1.1 into $DATA_DIR/bert, for scripts/run_squad.sh.
#   MODEL       another BERT on Hugging Face; give run_squad.sh the same
#   SQUAD_URL   another place that has train-v1.1.json and dev-v1.1.json
# shellcheck source-path=SCRIPTDIR source=../common/launch.sh
source "$(dirname "$0")/../common/launch.sh"
(($# == 0)) || usage "" "it takes no arguments: set MODEL, SQUAD_URL or DATA_DIR"

model=${MODEL:-google-bert/bert-large-uncased}
squad=${SQUAD_URL:-https://rajpurkar.github.io/SQuAD-explorer/dataset}

for file in train-v1.1.json dev-v1.1.json; do
  run python3 -m demo.fetch "${squad%/}/$file" "$DATA_DIR/bert/squad/$file"
done
run python3 -m demo.hub "$model" "$DATA_DIR/bert/${model##*/}" \
  --only config.json 'tokenizer*.json' vocab.txt model.safetensors \
  --require config.json model.safetensors
