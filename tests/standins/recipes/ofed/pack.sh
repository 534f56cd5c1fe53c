#!/bin/bash
# Usage: pack.sh NAME. Writes /NAME.tgz.
set -euo pipefail
top=/$1
verbs=(libibverbs1 ibverbs-providers ibverbs-utils libibverbs-dev librdmacm1 librdmacm-dev
  rdmacm-utils libibumad3 libibumad-dev perftest)
version=58mlnx43-1.58203

pack() {
  dpkg-deb --root-owner-group -Zgzip --build "$1" "$top/DEBS"
}

# Usage: start_package NAME VERSION DEPENDS
start_package() {
  mkdir -p "$1/DEBIAN"
  printf '%s\n' "Package: $1" "Version: $2" "Architecture: $(dpkg --print-architecture)" \
    "Maintainer: imgforge tests" "Depends: $3" "Description: stand-in for OFED's $1" \
    >"$1/DEBIAN/control"
}

mkdir -p "$top/DEBS" /tmp/work
cd /tmp/work
apt-get update -qq -o APT::Update::Error-Mode=any
apt-get download -qq "${verbs[@]}"
siblings=$(IFS='|' && echo "${verbs[*]}")
for name in "${verbs[@]}"; do
  dpkg-deb --raw-extract "${name}"_*.deb "$name"
  sed -Ei -e "s/^Version: .*/Version: $version/" -e '/^Source:/d' \
    -e "/^Depends:/s/ ($siblings) \(= [^)]*\)/ \1 (= $version)/g" "$name/DEBIAN/control"
  pack "$name"
done

start_package ofed-scripts 5.8-OFED.5.8.2.0.3 libc6
install -D /standin/ofed_info ofed-scripts/usr/bin/ofed_info
pack ofed-scripts

# Older than HPC-X's: it has the same soname and lacks the function that the NGC stand-in calls.
start_package ucx 1.14.0-1.58203 libibverbs1
mkdir -p ucx/usr/lib
gcc -shared -fPIC -o ucx/usr/lib/libucs.so.0 -Wl,-soname,libucs.so.0 -x c - \
  <<<'int ucs_since_1_14(void) { return 0; }'
echo 'activate-noawait ldconfig' >ucx/DEBIAN/triggers
pack ucx

start_package openmpi 4.1.5a1-1.58203 ucx
install -D /standin/mpirun openmpi/usr/mpi/gcc/openmpi-4.1.5a1/bin/mpirun
pack openmpi

cd "$top/DEBS"
for deb in *.deb; do
  dpkg-deb --field "$deb"
  printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' \
    "$deb" "$(stat -c %s "$deb")" "$(sha256sum "$deb" | cut -d ' ' -f 1)"
done >Packages

cd "$top"
echo 5.8-2.0.3.0 >.mlnx
uname -m >.arch
echo ubuntu22.04 >distro
install /standin/mlnxofedinstall .
tar -czf "$top.tgz" -C / "./$1"
