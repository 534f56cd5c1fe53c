#!/usr/bin/env bash
# An elastic job: when a rank dies, or a node leaves or joins, all ranks start again from the
# last checkpoint.
#   ./start.sh [PROGRAM.py] [ARGUMENT...]
#   NODES=2:4 MASTER_ADDR=10.0.0.1 NODE_RANK=1 ./start.sh    on each of two to four nodes
# The program is train.py unless you name your own, which must resume by itself. Node 0 holds the
# rendezvous, so the job does not survive its loss. Beside those of ../common/launch.sh:
#   NODES       a number, or FEWEST:MOST. With torch 2.3 only a number: to change it, start again
#   RESTARTS    how many failures to survive (3)
#   JOB         the job's name, the same on all nodes
#   NODE_ADDR   this node's address, if the others cannot resolve its host name
here=$(dirname "$0")
# shellcheck source-path=SCRIPTDIR source=../common/launch.sh
source "$here/../common/launch.sh"

refuse() { usage '[PROGRAM.py] [ARGUMENT...]' "$1"; }

# torch 2.3 closes a dynamic rendezvous as it restarts the ranks, which ends the job. Vendors'
# builds fall between releases, so the code is asked and not the version.
restart_closes_rendezvous() {
  python3 - << 'END'
import importlib.util, pathlib, re, sys
torch = importlib.util.find_spec("torch") or sys.exit(1)
agent = pathlib.Path(torch.origin).parent / "distributed/elastic/agent/server/local_elastic_agent.py"
sys.exit(not re.search(r"if self._rdzv_handler:\s+self._rdzv_handler.shutdown", agent.read_text()))
END
}

[[ ${1:-} == [!-]*.py ]] || set -- "$here/train.py" "$@"
[[ ${RESTARTS:=3} =~ ^[0-9]+$ ]] || refuse "RESTARTS is ${RESTARTS@Q}, which is not a number"
[[ ${NODE_RANK:=0} =~ ^[0-9]+$ ]] || refuse "NODE_RANK is ${NODE_RANK@Q}, which is not a number"
options=(--max_restarts="$RESTARTS" --monitor_interval=1 --rdzv_id="${JOB:-resume}")

if restart_closes_rendezvous; then
  [[ ${NODES:-1} != *:* ]] ||
    refuse "this torch cannot restart a job whose nodes vary: set NODES to one number"
else
  master=${MASTER_ADDR:-127.0.0.1} is_host=0
  [[ $NODE_RANK != 0 ]] || is_host=1 NODE_ADDR=${NODE_ADDR:-$master}
  options+=(--rdzv_backend=c10d --rdzv_endpoint="$master:${MASTER_PORT:-29500}"
    --rdzv_conf="is_host=$is_host,read_timeout=600")
  [[ -z ${NODE_ADDR:-} ]] || options+=(--local_addr="$NODE_ADDR")
  # In a store shared with torchrun, restarted ranks would find the addresses of dead ones.
  export TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1
fi
launch "${options[@]}" "$@"
