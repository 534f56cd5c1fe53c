# shellcheck shell=bash
# Sourced by every launcher. These variables steer them all:
#   DRY_RUN=1   print the commands, and run none
#   DATA_DIR    where downloads and checkpoints go (/data); shared, if there are several nodes
#   RANKS       processes on this node (one for each GPU)
#   NODES, NODE_RANK, MASTER_ADDR, MASTER_PORT
#               for several nodes, run the launcher on each, with its own NODE_RANK
set -euo pipefail

COMMON=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
export PYTHONPATH=$COMMON${PYTHONPATH:+:$PYTHONPATH}
export DATA_DIR=${DATA_DIR:-/data}

is_dry_run() { [[ ${DRY_RUN:-0} != 0 ]]; }

# usage ARGUMENTS [REASON]
usage() {
  [[ -z ${2:-} ]] || printf '%s\n' "$2" >&2
  printf 'usage: %s %s\n' "${0##*/}" "$1" >&2
  exit 2
}

# run COMMAND...
run() {
  if is_dry_run; then
    local word words=()
    for word in "$@"; do
      [[ $word =~ ^[[:alnum:]_@%+=:,./-]+$ ]] || word=${word@Q}
      words+=("$word")
    done
    printf '%s\n' "${words[*]}"
  else
    "$@"
  fi
}

# launch [TORCHRUN_OPTION...] PROGRAM ARGUMENT...
# It takes the shell's place, so that a scheduler's signals reach the ranks.
launch() {
  local command=(python3 -m torch.distributed.run
    --nproc_per_node="${RANKS:-gpu}" --nnodes="${NODES:-1}" --node_rank="${NODE_RANK:-0}"
    --master_addr="${MASTER_ADDR:-127.0.0.1}" --master_port="${MASTER_PORT:-29500}" "$@")
  is_dry_run || exec "${command[@]}"
  run "${command[@]}"
}
