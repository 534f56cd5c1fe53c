#!/usr/bin/env bash
# Downloads Stable Diffusion 1.5 and a small set of captioned images into $DATA_DIR/diffusers.
#   MODEL     another Stable Diffusion 1.x or 2.x on Hugging Face
#   DATASET   another data set there: Parquet files of images and captions
# Give start.sh the same values.
# shellcheck source-path=SCRIPTDIR source=../common/launch.sh
source "$(dirname "$0")/../common/launch.sh"
(($# == 0)) || usage "" "it takes no arguments: set MODEL, DATASET or DATA_DIR"

model=${MODEL:-stable-diffusion-v1-5/stable-diffusion-v1-5}
dataset=${DATASET:-lambda/naruto-blip-captions}
# These repositories hold the same weights in several forms.
weights=({unet,vae}/diffusion_pytorch_model.safetensors text_encoder/model.safetensors)

run python3 -m demo.hub "$model" "$DATA_DIR/diffusers/${model##*/}" \
  --only '*.json' 'tokenizer/*' "${weights[@]}" --require "${weights[@]}"
run python3 -m demo.hub "$dataset" "$DATA_DIR/diffusers/${dataset##*/}" \
  --dataset --only '*.parquet' --require '*.parquet'
