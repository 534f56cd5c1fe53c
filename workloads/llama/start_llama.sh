#!/usr/bin/env bash
# Pre-trains Llama with Megatron-LM, and resumes from its last checkpoint:
#   ./download_dataset.sh llama2-7b && ENABLE_FP8=1 ./start_llama.sh llama2-7b
#   NODES=4 NODE_RANK=0 MASTER_ADDR=node0 ./start_llama.sh llama3-70b    # and so on each node
# Further arguments go to pretrain_gpt.py. lm/megatron.sh lists the variables.
here=$(dirname "$0")
# shellcheck source-path=SCRIPTDIR source=../common/launch.sh
source "$here/../common/launch.sh"
# shellcheck source-path=SCRIPTDIR source=lm/models.sh
source "$here/lm/models.sh"
# shellcheck source-path=SCRIPTDIR source=lm/megatron.sh
source "$here/lm/megatron.sh"

arguments='[llama2-7b|llama2-13b|llama2-70b|llama3-8b|llama3-70b] [MEGATRON_OPTION...]'
[[ ${1:-} != -h && ${1:-} != --help ]] || usage "$arguments"
[[ ${1:---} != --* ]] || set -- llama2-7b "$@"
case $1 in
  llama2-7b) layers=32 hidden=4096 ffn=11008 heads=32 groups=32 tp=1 pp=1 least_nodes=1 ;;
  llama2-13b) layers=40 hidden=5120 ffn=13824 heads=40 groups=40 tp=2 pp=1 least_nodes=1 ;;
  llama3-8b) layers=32 hidden=4096 ffn=14336 heads=32 groups=8 tp=2 pp=1 least_nodes=1 ;;
  llama[23]-70b) layers=80 hidden=8192 ffn=28672 heads=64 groups=8 tp=8 pp=4 least_nodes=4 ;;
  *) usage "$arguments" "there is no model $1" ;;
esac
case $1 in
  llama2-*) length=4096 rotary_base=10000 vocabulary=32000 ;;
  llama3-*) length=8192 rotary_base=500000 vocabulary=128256 ;;
esac
experts=1 TP=${TP:-$tp} PP=${PP:-$pp} EP=1
choose_model "$1"
pretrain "${@:2}"
