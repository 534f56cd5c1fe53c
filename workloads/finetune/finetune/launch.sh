# shellcheck shell=bash
# Sourced by the fine-tuning launchers, after common/launch.sh. These variables steer them:
#   LORA=1        train an adapter, not the full weights
#   ENABLE_FP8=1  multiply in FP8, through Transformer Engine
#   ZERO          DeepSpeed's stage: 2 (the default) or 3; `off` trains without DeepSpeed
#   MODEL_DIR, DATA_FILE, OUTPUT_DIR
#                 the model, the dialogues, and the folder for the result and its checkpoints
# A run resumes from OUTPUT_DIR. For a second run, such as one in FP8, choose another.

# is_on NAME VALUE
is_on() {
  case $2 in
    1 | true) return 0 ;;
    0 | false) return 1 ;;
    *) usage "$ARGUMENTS" "$1 must be 0 or 1, not '$2'" ;;
  esac
}

# finetune NAME MODEL DATA OPTION...: the first three are defaults, below DATA_DIR
finetune() {
  local output=${OUTPUT_DIR:-$DATA_DIR/output/$1}
  local options=(--model="${MODEL_DIR:-$DATA_DIR/$2}" --data="${DATA_FILE:-$DATA_DIR/$3}"
    --output="$output")
  shift 3
  case ${ZERO:-2} in
    2 | 3) options+=(--deepspeed="$COMMON/finetune/zero${ZERO:-2}.json") ;;
    off) ;;
    *) usage "$ARGUMENTS" "ZERO must be 2, 3 or off, not '$ZERO'" ;;
  esac
  if is_on LORA "${LORA:-0}"; then options+=(--lora); fi
  if is_on ENABLE_FP8 "${ENABLE_FP8:-0}"; then options+=(--fp8); fi
  launch --module finetune.train "${options[@]}" "$@"
}
