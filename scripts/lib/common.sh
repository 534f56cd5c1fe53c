# shellcheck shell=bash
# Sourced by every script. Each need_* function does nothing where its need is already met.
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/../.."
TOOLS=$PWD/.tools

# Outside the checkout, because the engine's files belong to root and run to many gigabytes.
if [[ ${IMGFORGE_STATE:-} ]]; then
  STATE=$IMGFORGE_STATE
elif ((EUID == 0)); then
  STATE=/var/lib/imgforge
else
  STATE=${XDG_STATE_HOME:-$HOME/.local/state}/imgforge
fi
[[ $STATE == /* ]] || STATE=$PWD/$STATE
STATE=${STATE%/}

say() { printf 'set-up: %s\n' "$*" >&2; }
have() { command -v "$1" >/dev/null; }

# die MESSAGE FIX
die() {
  printf '%s\n  fix: %s\n' "$1" "$2" >&2
  exit 2
}

# alone LOCK COMMAND...: keeps two runs from doing the same set-up at once.
alone() {
  mkdir -p "$(dirname "$1")"
  (
    if have flock; then
      flock --wait 1800 9 || die "another run still holds $1" "let it finish, or end it"
    fi
    "${@:2}"
  ) 9>"$1"
}

source scripts/lib/packages.sh
source scripts/lib/python.sh
source scripts/lib/services.sh
source scripts/lib/engine.sh
source scripts/lib/registry.sh

PATH=$PATH:/usr/sbin:/sbin
use_unpacked
