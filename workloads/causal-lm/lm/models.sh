# shellcheck shell=bash disable=SC2034
# The models of the launchers beside this folder, and where their files go.
MODELS='llama2-7b|llama2-13b|llama2-70b|llama3-8b|llama3-70b|mixtral-8x7b'

# choose_model NAME: fails on a name that is not one of MODELS.
choose_model() {
  case $1 in
    llama2-7b | llama2-13b | llama2-70b) repository=meta-llama/Llama-2-${1#*-}-hf ;;
    llama3-8b) repository=meta-llama/Meta-Llama-3-8B ;;
    llama3-70b) repository=meta-llama/Meta-Llama-3-70B ;;
    mixtral-8x7b) repository=mistralai/Mixtral-8x7B-v0.1 ;;
    *) return 1 ;;
  esac
  model=$1
  weights=$DATA_DIR/models/$model
  # The sizes of one family share a tokenizer.
  tokenizer=$DATA_DIR/tokenizers/${model%-*}
  tokens=$DATA_DIR/tokens/${model%-*}
}

# need FILE FIX
need() {
  if ! is_dry_run && [[ ! -e $1 ]]; then
    printf '%s is missing\n  fix: %s\n' "$1" "$2" >&2
    exit 1
  fi
}
