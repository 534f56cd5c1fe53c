#!/usr/bin/env bash
# start.sh, for the all-reduce alone.
exec bash "$(dirname "$0")/start.sh" --operation=all_reduce "$@"
