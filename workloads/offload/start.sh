#!/usr/bin/env bash
# Trains a GPT on generated text under ZeRO-3, to show what offload costs on this node:
#   ./start.sh cpu                                   weights and optimizer in CPU memory
#   ./start.sh nvme --model=7b --swap-dir=/mnt/nvme  the optimizer on a local disk, and with it
#                                                    the weights past 10^9 for each rank
# Options go to train.py; see its --help. ../common/launch.sh says how to use several nodes.
# The language models take the same settings: --deepspeed=/workspace/offload/zero3_cpu.json
here=$(dirname "$0")
# shellcheck source-path=SCRIPTDIR source=../common/launch.sh
source "$here/../common/launch.sh"

[[ ${1:-} =~ ^(cpu|nvme)$ ]] || usage "cpu|nvme [--OPTION...]"

launch "$here/train.py" --deepspeed="$here/zero3_$1.json" "${@:2}"
