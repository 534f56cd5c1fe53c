#!/usr/bin/env bash
# Trains on every GPU of this node. Arguments go to train.py; see its --help.
# RANKS sets the processes per node. For several nodes, run this on each with the same NODES and
# MASTER_ADDR, and with its own NODE_RANK.
set -euo pipefail

exec python3 -m torch.distributed.run \
  --nproc_per_node="${RANKS:-gpu}" \
  --nnodes="${NODES:-1}" \
  --node_rank="${NODE_RANK:-0}" \
  --master_addr="${MASTER_ADDR:-127.0.0.1}" \
  --master_port="${MASTER_PORT:-29500}" \
  "$(dirname "$0")/train.py" "$@"
