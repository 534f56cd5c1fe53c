#!/usr/bin/env bash
# tethered.sh COMMAND...: runs the command, and ends it if standard input closes first.
# sshd sends no signal to a command whose client has gone, but it does close its input.
if [[ ${DRY_RUN:-0} != 0 ]]; then
  printf '%s\n' "${*@Q}"
  exit
fi

exec 3<&0
"$@" < /dev/null 3<&- &
job=$!
{
  while read -r -u 3; do :; done
  kill "$job"
} &> /dev/null &
watcher=$!
wait "$job"
status=$?
kill "$watcher" 2> /dev/null
exit "$status"
