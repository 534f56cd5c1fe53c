#!/usr/bin/env bash
# Times and checks collectives through torch, on every GPU of this node:
#   ./start.sh --operation=all_reduce --min-bytes=8 --max-bytes=4G
# Arguments go to bandwidth.py; see its --help. ../common/launch.sh says how to use several nodes.
here=$(dirname "$0")
# shellcheck source-path=SCRIPTDIR source=../common/launch.sh
source "$here/../common/launch.sh"

launch "$here/bandwidth.py" "$@"
