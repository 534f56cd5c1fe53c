#!/usr/bin/env bash
# Measures a collective's bus bandwidth. Run it on the first host only.
#   ./run_nccl_test.sh 0 4G 32      all-reduce of 4 GiB on 32 GPUs
#   ./run_nccl_test.sh 1 8:128M 8   all-to-all on 8 GPUs, doubling from 8 bytes to 128 MiB
# It runs nccl-tests under mpirun if the nccl-tests workload compiled them, and otherwise
# collectives/bandwidth.py, which prints the same table. Every NCCL_* variable reaches the ranks.
#   HOSTFILE    a host at the start of each line, this one first; each runs this image and its sshd
#               (hostfile.txt in the current folder, beside this script, or in tools/)
#   RANKS       GPUs of one host (as many as nvidia-smi lists, or 8)
#   SSH_PORT    the port of those sshds
#   PROGRAM     nccl-tests or torch, to insist on one
#   DEVICE=cpu  the torch program over gloo, with no GPU
#   DRY_RUN=1   print the commands, and run none
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source-path=SCRIPTDIR source=common/launch.sh
source "$here/common/launch.sh"

refuse() { usage 'OP SIZE GPUS   (OP: 0 is all-reduce, 1 all-to-all; SIZE: 4G, or 8:4G)' "$@"; }

bytes() { numfmt --from=iec "${1^^}"; }

read_hosts() {
  local file=${HOSTFILE:-} host
  if [[ -z $file ]]; then
    for file in {.,"$here","$here/tools",.}/hostfile.txt; do [[ ! -f $file ]] || break; done
  fi
  [[ -r $file && ! -d $file ]] ||
    refuse "$gpus GPUs are $nodes hosts of $per_host: list them in $file, or set HOSTFILE"
  while read -r host _ || [[ $host ]]; do
    host=${host%$'\r'}
    [[ $host && $host != '#'* ]] || continue
    [[ $host =~ ^[[:alnum:]][[:alnum:]._-]*$ ]] || refuse "$file: ${host@Q} is not a host"
    [[ " ${hosts[*]} " != *" $host "* ]] || refuse "$file lists $host twice"
    hosts+=("$host")
  done < "$file"
  ((${#hosts[@]} >= nodes)) ||
    refuse "$gpus GPUs are $nodes hosts of $per_host, and $file lists ${#hosts[@]}"
  hosts=("${hosts[@]:0:nodes}")
}

under_mpirun() {
  local name slots=("${hosts[@]/%/:$per_host}")
  # MPI only introduces the ranks, so it keeps to TCP and leaves the fabric to NCCL.
  local command=("$built/mpirun" --allow-run-as-root -np "$gpus"
    -H "$(IFS=, && echo "${slots[*]}")" --bind-to none
    --mca pml ob1 --mca btl 'self,tcp' --mca coll '^hcoll,ucc')
  # Called by its own path, mpirun tells the other hosts where Open MPI is.
  [[ ! -L $built/mpirun ]] || command[0]=$(readlink "$built/mpirun")
  if ((nodes > 1)); then
    command+=(--mca plm_rsh_args "${ssh_options[*]}")
    if [[ ${NCCL_SOCKET_IFNAME:-} && -e /sys/class/net/$NCCL_SOCKET_IFNAME ]]; then
      command+=(--mca btl_tcp_if_include "$NCCL_SOCKET_IFNAME")
    fi
  fi
  for name in "${passed[@]}"; do command+=(-x "$name"); done
  command+=("$built/${operation}_perf" -b "$least" -e "$most" -f 2 -g 1)
  is_dry_run || exec "${command[@]}"
  run "${command[@]}"
}

# Sets `command` to what starts the torch program on the host of that number.
command_for() {
  local name
  command=(env "RANKS=$per_host" "NODES=$nodes" "NODE_RANK=$1" "MASTER_ADDR=${hosts[0]}"
    "MASTER_PORT=${MASTER_PORT:-29500}")
  for name in "${passed[@]}"; do command+=("$name=${!name}"); done
  command+=(bash "$here/collectives/tethered.sh" bash "$here/collectives/start.sh" "${options[@]}")
  (($1 == 0)) || command=(ssh -T "${ssh_options[@]}" "${hosts[$1]}" "$(DRY_RUN=1 run "${command[@]}")")
}

# Each host's input is a pipe that only this shell holds open. However the shell ends, even by
# SIGKILL, the pipe closes, and tethered.sh ends that host's ranks.
over_ssh() {
  local node command folder hold input jobs=() status=0
  if is_dry_run; then
    for node in "${!hosts[@]}"; do
      command_for "$node"
      run "${command[@]}"
    done
    return
  fi
  folder=$(mktemp -d)
  mkfifo "$folder/tether"
  exec {hold}<> "$folder/tether"
  for node in "${!hosts[@]}"; do
    command_for "$node"
    exec {input}< "$folder/tether"
    "${command[@]}" <&"$input" {hold}>&- &
    jobs+=($!)
    exec {input}<&-
  done
  rm -r "$folder"
  trap 'status=130' INT
  trap 'status=143' TERM HUP
  while wait -n; do :; done # until one fails, a signal comes, or none is left
  exec {hold}>&-
  for node in "${!hosts[@]}"; do
    wait "${jobs[node]}" && continue
    echo "${hosts[node]} ended with status $?" >&2
    ((status)) || status=1
  done
  return "$status"
}

(($# == 3)) || refuse
case $1 in
  0) operation=all_reduce ;;
  1) operation=alltoall ;;
  *) refuse "there is no operation ${1@Q}" ;;
esac
size='[1-9][0-9]{0,11}[KMGkmg]?'
[[ $2 =~ ^$size(:$size)?$ ]] || refuse "${2@Q} is not a size"
least=${2%:*} most=${2#*:} gpus=$3
(($(bytes "$least") <= $(bytes "$most"))) || refuse "$least is more than $most"
[[ $gpus =~ ^[1-9][0-9]{0,5}$ ]] || refuse "${gpus@Q} is not a number of GPUs"

per_host=${RANKS:-$(timeout 60 nvidia-smi -L 2> /dev/null | grep -c '^GPU ')} || per_host=8
[[ $per_host =~ ^[1-9][0-9]{0,5}$ ]] || refuse "RANKS is ${per_host@Q}, which is not a number of GPUs"
((gpus > per_host)) || per_host=$gpus
((gpus % per_host == 0)) || refuse "$gpus GPUs do not fill hosts of $per_host; see RANKS"
nodes=$((gpus / per_host))
hosts=()
if ((nodes > 1)); then read_hosts; else hosts=(localhost); fi

device=${DEVICE:-cuda}
[[ $device =~ ^(cuda|cpu)$ ]] || refuse "DEVICE is ${device@Q}, and must be cuda or cpu"
[[ ${SSH_PORT:-22} =~ ^[0-9]+$ ]] || refuse "SSH_PORT is ${SSH_PORT@Q}, which is not a port"
ssh_options=(-o BatchMode=yes -o ConnectTimeout=30 -o ServerAliveInterval=30)
[[ -z ${SSH_PORT:-} ]] || ssh_options+=(-p "$SSH_PORT")
mapfile -t passed < <(compgen -e | grep -E '^(NCCL_.*|GLOO_SOCKET_IFNAME|PATH|LD_LIBRARY_PATH)$')

built=$here/nccl-tests/build
program=torch
[[ $device == cpu || ! -x $built/${operation}_perf ]] || program=nccl-tests
case ${PROGRAM:-$program} in
  nccl-tests)
    [[ $program == nccl-tests ]] ||
      refuse "nccl-tests need GPUs, and the nccl-tests workload on a base that can compile them"
    under_mpirun
    ;;
  torch)
    options=("--device=$device" "--operation=$operation" "--min-bytes=$least" "--max-bytes=$most")
    ((nodes > 1)) || RANKS=$gpus NODES=1 NODE_RANK=0 MASTER_ADDR=127.0.0.1 \
      exec bash "$here/collectives/start.sh" "${options[@]}"
    over_ssh
    ;;
  *) refuse "PROGRAM is ${PROGRAM@Q}, and must be nccl-tests or torch" ;;
esac
