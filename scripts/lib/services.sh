# shellcheck shell=bash
# Background programs, each with a folder of its own under $STATE.

# Prints the process ID, unless that number has since gone to some other program.
service_pid() {
  local pid
  pid=$(cat "$STATE/$1/pid" 2>/dev/null) &&
    grep -qsaF -- "$STATE/$1/" "/proc/$pid/cmdline" && echo "$pid"
}

# The marker is what later allows the folder to be deleted.
make_service_folder() {
  [[ ! -e $STATE/$1 || -e $STATE/$1/.imgforge ]] ||
    die "$STATE/$1 exists and is not imgforge's" "set IMGFORGE_STATE to another folder"
  mkdir -p "$STATE/$1"
  touch "$STATE/$1/.imgforge"
}

# start_service NAME READY_FUNCTION COMMAND...
start_service() {
  local folder=$STATE/$1 pid deadline=$((SECONDS + 120))
  (cd / && exec setsid "${@:3}") </dev/null &>"$folder/log" 9>&- &
  pid=$!
  echo "$pid" >"$folder/pid"
  until "$2"; do
    if ! kill -0 "$pid" 2>/dev/null || ((SECONDS > deadline)); then
      stop_service "$1"
      tail -n 15 "$folder/log" >&2
      die "the $1 did not start" "its whole log is in $folder/log"
    fi
    sleep 0.2
  done
}

stop_service() {
  local pid deadline=$((SECONDS + 60))
  if pid=$(service_pid "$1"); then
    say "stopping the $1"
    kill "$pid"
    while service_pid "$1" >/dev/null; do
      ((SECONDS < deadline)) || die "the $1 did not stop" "kill -KILL $pid"
      sleep 0.2
    done
  fi
  [[ -e $STATE/$1/.imgforge ]] || return 0
  rm -f "$STATE/$1/pid"
  [[ $1 != engine ]] || remove_mounted_folder "$ENGINE_RUN"
}

delete_service() {
  [[ -e $STATE/$1/.imgforge ]] || return 0
  say "deleting $STATE/$1"
  remove_mounted_folder "$STATE/$1"
  rm -f "$STATE/$1.lock"
}

# An engine leaves mounts behind: its network namespace always, and more if it was killed.
remove_mounted_folder() {
  local folder mount
  [[ -d $1 ]] || return 0
  folder=$(realpath "$1")
  while read -r mount; do
    printf -v mount '%b' "${mount//\\/\\0}"
    [[ $mount/ != "$folder"/* ]] || umount --lazy "$mount"
  done < <(cut -d ' ' -f 2 /proc/mounts | sort -r)
  rm -rf --one-file-system "$1"
}
