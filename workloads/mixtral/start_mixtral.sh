#!/usr/bin/env bash
# Pre-trains Mixtral 8x7B with Megatron-LM on two nodes or more, and resumes from its last checkpoint:
#   ./download_dataset.sh mixtral-8x7b
#   NODES=2 NODE_RANK=0 MASTER_ADDR=node0 ./start_mixtral.sh    # and so on each node
# Further arguments go to pretrain_gpt.py. lm/megatron.sh lists the variables.
# ENABLE_FP8 reaches the attention layers only: this Megatron keeps the experts in BF16.
here=$(dirname "$0")
# shellcheck source-path=SCRIPTDIR source=../common/launch.sh
source "$here/../common/launch.sh"
# shellcheck source-path=SCRIPTDIR source=lm/models.sh
source "$here/lm/models.sh"
# shellcheck source-path=SCRIPTDIR source=lm/megatron.sh
source "$here/lm/megatron.sh"

arguments='[mixtral-8x7b] [MEGATRON_OPTION...]'
[[ ${1:-} != -h && ${1:-} != --help ]] || usage "$arguments"
[[ ${1:---} != --* ]] || set -- mixtral-8x7b "$@"
[[ $1 == mixtral-8x7b ]] || usage "$arguments" "there is no model $1"
layers=32 hidden=4096 ffn=14336 heads=32 groups=8 experts=8 least_nodes=2
length=4096 rotary_base=1000000 vocabulary=32000
TP=${TP:-2} PP=${PP:-2} EP=${EP:-4}
choose_model "$1"
pretrain --num-experts="$experts" --expert-model-parallel-size="$EP" --moe-router-topk=2 \
  --moe-aux-loss-coeff=0.01 --moe-token-dispatcher-type=alltoall "${@:2}"
