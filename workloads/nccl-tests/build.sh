#!/usr/bin/env bash
# Compiles all_reduce_perf and alltoall_perf into build/, if there are nvcc, NCCL and Open MPI.
# CUDA_HOME, NCCL_HOME and MPI_HOME say where they are, and TORCH_CUDA_ARCH_LIST for which GPUs.
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source-path=SCRIPTDIR source=../common/launch.sh
source "$here/../common/launch.sh"
(($# == 0)) || usage ''
build=$here/build

# first_with FILE FOLDER...
first_with() {
  local folder
  for folder in "${@:2}"; do
    [[ $folder && -e $folder/$1 ]] || continue
    echo "$folder"
    return
  done
}

# The folder above the one that holds a program of the PATH.
home_of() {
  local path
  path=$(command -v "$1") || return 0
  echo "${path%/*/*}"
}

give_up() {
  local reason="nccl-tests are not compiled: the base has no $1"
  run echo "$reason"
  run mkdir -p "$build"
  is_dry_run || echo "$reason" > "$build/not-compiled"
  exit
}

# Upstream's own list has GPUs that CUDA 13 refuses, and none after the A100.
gencode() {
  local known arch archs=() wanted=${TORCH_CUDA_ARCH_LIST:-}
  known=$("$cuda/bin/nvcc" --list-gpu-arch)
  for wanted in "${wanted//[;,]/ }" '7.0 7.5 8.0 9.0 10.0 12.0'; do
    for arch in $wanted; do
      arch=${arch//[^0-9]/}
      if grep -qx "compute_$arch" <<< "$known"; then archs+=("$arch"); fi
    done
    ((${#archs[@]} == 0)) || break
  done
  mapfile -t archs < <(printf '%s\n' "${archs[@]}" | sort -nu)
  for arch in "${archs[@]}"; do printf -- '-gencode=arch=compute_%s,code=sm_%s ' "$arch" "$arch"; done
  printf -- '-gencode=arch=compute_%s,code=compute_%s' "$arch" "$arch"
}

cuda=$(first_with bin/nvcc "${CUDA_HOME:-}" /usr/local/cuda "$(home_of nvcc)")
[[ $cuda ]] || give_up nvcc
nccl=$(first_with include/nccl.h "${NCCL_HOME:-}" /usr /usr/local "$cuda")
[[ $nccl ]] || give_up nccl.h
mpi=$(first_with include/mpi.h "${MPI_HOME:-}" "$(home_of mpirun)" /usr/local/mpi /opt/hpcx/ompi \
  /usr/mpi/gcc/openmpi-* /usr/lib/*/openmpi)
{ [[ $mpi ]] && grep -q 'define OPEN_MPI' "$mpi/include/mpi.h"; } || give_up 'Open MPI with mpi.h'
mpirun=$(first_with bin/mpirun "$mpi" "$(home_of mpirun)")/bin/mpirun
[[ -x $mpirun ]] || give_up mpirun
for tool in make "${CXX:-g++}"; do command -v "$tool" > /dev/null || give_up "$tool"; done

# The run path ties the programs to this MPI, of which an image may have several.
run env LD_RUN_PATH="$mpi/lib:$mpi/lib64" make -C "$here/src" -j "$(nproc)" BUILDDIR="$build" \
  MPI=1 MPI_HOME="$mpi" CUDA_HOME="$cuda" NCCL_HOME="$nccl" NVCC_GENCODE="$(gencode)" \
  "$build/all_reduce_perf" "$build/alltoall_perf"
run ln -sfn "$mpirun" "$build/mpirun"
run rm -rf "$build"/*.o "$build/verifiable" "$build/not-compiled"
