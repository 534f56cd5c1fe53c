#!/usr/bin/env bash
# Fine-tunes the UNet on what download_model_dataset.sh fetched, with the same MODEL and DATASET.
# Options go to train.py; see its --help. Run it again to resume. --tiny needs no download.
# For several nodes, see common/launch.sh.
# shellcheck source-path=SCRIPTDIR source=../common/launch.sh
source "$(dirname "$0")/../common/launch.sh"
[[ ${1:--} == -* ]] || usage "[--tiny] [OPTION...]" "not an option: $1"

model=${MODEL:-stable-diffusion-v1-5/stable-diffusion-v1-5}
dataset=${DATASET:-lambda/naruto-blip-captions}
tuned=$DATA_DIR/diffusers/${model##*/}-${dataset##*/}
files=(--model "$DATA_DIR/diffusers/${model##*/}" --data "$DATA_DIR/diffusers/${dataset##*/}"
  --checkpoints "$tuned/checkpoints" --output "$tuned/unet")
[[ " $* " != *" --tiny "* ]] || files=()

launch "$(dirname "$0")/train.py" "${files[@]}" "$@"
