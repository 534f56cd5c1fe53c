#!/usr/bin/env bash
# Downloads Baichuan2-7B-Base, and the BELLE dialogues that its makers tune on, into DATA_DIR.
# HF_ENDPOINT names a mirror for the model, and DATA_URL one for the dialogues.
# shellcheck source-path=SCRIPTDIR source=../../common/launch.sh
source "$(dirname "$0")/../../common/launch.sh"

(($# == 0)) || usage '' 'this script takes no arguments'
repository=https://raw.githubusercontent.com/baichuan-inc/Baichuan2
commit=ed1cf0f598378e1bc393f526c6052b8e6144eeef
url=${DATA_URL:-$repository/$commit/fine-tune/data/belle_chat_ramdon_10k.json}

run python3 -m demo.hub baichuan-inc/Baichuan2-7B-Base \
  "${MODEL_DIR:-$DATA_DIR/models/Baichuan2-7B-Base}" --require modeling_baichuan.py tokenizer.model
run python3 -m demo.fetch "$url" "${DATA_FILE:-$DATA_DIR/datasets/belle_chat_10k.json}"
