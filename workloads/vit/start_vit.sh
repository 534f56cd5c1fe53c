#!/usr/bin/env bash
# Trains a torchvision model on fake ImageNet, on every GPU of this node:
#   ./start_vit.sh --model=vit_l_16 --checkpoints=/data/vit
# Arguments go to train.py; see its --help. ../common/launch.sh says how to use several nodes.
here=$(dirname "$0")
# shellcheck source-path=SCRIPTDIR source=../common/launch.sh
source "$here/../common/launch.sh"

launch "$here/train.py" "$@"
