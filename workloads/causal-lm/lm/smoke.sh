#!/usr/bin/env bash
# smoke.sh LAUNCHER MODELS: checks start_LAUNCHER.sh, then trains those tiny models on the CPU.
here=$(dirname "$0")
# shellcheck source-path=SCRIPTDIR source=../../common/launch.sh
source "$here/../../common/launch.sh"

(($# == 2)) || usage "llama|mixtral MODELS"
export PYTHONDONTWRITEBYTECODE=1 RANKS=1
run python3 "$here/check.py" "$1"
exec bash "$here/../start_transformers.sh" "$2" --device=cpu
