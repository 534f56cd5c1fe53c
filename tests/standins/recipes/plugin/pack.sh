#!/bin/bash
# Usage: pack.sh EXPORTS DIRECTORY. Writes /plugin.deb.
set -euo pipefail
cd /standin
mkdir -p root/DEBIAN "root/$2"

# Linking needs only the soname and symbol versions of libibverbs, so nothing is downloaded.
echo 'IBVERBS_1.1 { global: ibv_*; };' >verbs.map
gcc -shared -fPIC -o verbs.so -Wl,-soname,libibverbs.so.1,--version-script=verbs.map -x c - \
  <<<'void ibv_get_device_list(void) {} void ibv_free_device_list(void) {}'
gcc -shared -fPIC -o "root/$2/libnccl-net.so" -Wl,-soname,libnccl-net.so \
  -DNAME='"IBext_vendor"' -DEXPORTS="$1" plugin.c verbs.so

cat >root/DEBIAN/control <<CONTROL
Package: nccl-rdma-sharp-plugins
Version: 1.4
Architecture: $(dpkg --print-architecture)
Maintainer: imgforge tests
Depends: libibverbs1
Description: stand-in for a vendor's NCCL net plugin
CONTROL
dpkg-deb --root-owner-group -Zgzip --build root /plugin.deb
