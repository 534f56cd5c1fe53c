#!/usr/bin/env bash
# start.sh [MASTER [GPUS [FP8]]] [--OPTION...]: fine-tunes Baichuan2-7B, after download_model.sh.
#   MASTER  the first node's address    GPUS  how many on this node    FP8  1 or 0
# Options go to the program; see --help. For LORA, ZERO and the folders, see
# common/finetune/launch.sh; for several nodes, common/launch.sh.
# shellcheck source-path=SCRIPTDIR source=../../common/launch.sh
source "$(dirname "$0")/../../common/launch.sh"
# shellcheck source-path=SCRIPTDIR source=../../common/finetune/launch.sh
source "$COMMON/finetune/launch.sh"

ARGUMENTS='[MASTER [GPUS [FP8]]] [--OPTION...]'
words=()
while (($#)) && [[ $1 != -* ]]; do
  words+=("$1")
  shift
done
((${#words[@]} <= 3)) || usage "$ARGUMENTS" "unexpected argument '${words[3]}'"
[[ ${words[0]-host} =~ ^[[:alnum:]_.:-]+$ && ! ${words[0]-host} =~ ^[0-9]+$ ]] ||
  usage "$ARGUMENTS" "MASTER must be a host name or an address, not '${words[0]}'"
[[ ${words[1]-1} =~ ^[1-9][0-9]*$ ]] ||
  usage "$ARGUMENTS" "GPUS must be a positive number, not '${words[1]}'"
[[ ${words[2]-} != fp8 ]] || words[2]=1
MASTER_ADDR=${words[0]:-${MASTER_ADDR:-}}
RANKS=${words[1]:-${RANKS:-}}
ENABLE_FP8=${words[2]:-${ENABLE_FP8:-}}

finetune baichuan2 models/Baichuan2-7B-Base datasets/belle_chat_10k.json "$@"
