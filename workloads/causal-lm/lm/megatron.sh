# shellcheck shell=bash disable=SC2154
# What start_llama.sh and start_mixtral.sh share. Besides the variables of common/launch.sh:
#   ENABLE_FP8=1   FP8 through Transformer Engine; otherwise BF16
#   RANKS          GPUs on each node (8)
#   TP, PP, EP     tensor, pipeline and expert parallel sizes, in place of the model's own
#   STEPS          optimizer steps, those of a checkpoint included (2000)
#   GLOBAL_BATCH   sequences in a step (128, raised to a multiple of the data parallel size)
#   SAVE_EVERY     steps between checkpoints (500)
#   CHECKPOINTS    saved to and resumed from (DATA_DIR/checkpoints/megatron/MODEL-bf16, or -fp8)
#   MOCK_DATA=1    generated tokens, to measure throughput with no download

# divides PART WHOLE WHAT
divides() {
  (($2 % $1 == 0)) || usage "$arguments" "$model: $3 ($2) must be a multiple of $1"
}

# Megatron lowers a parallel size that exceeds the world without a word, so check them first.
check_sizes() {
  local name
  for name in NODES RANKS TP PP EP STEPS SAVE_EVERY GLOBAL_BATCH; do
    [[ ${!name:-1} =~ ^[1-9][0-9]{0,8}$ ]] ||
      usage "$arguments" "$name must be a positive whole number, not '${!name}'"
  done
  ((NODES >= least_nodes)) ||
    usage "$arguments" "$model needs at least $least_nodes nodes, and NODES is $NODES"
  divides "$TP" "$groups" "for this TP, the number of key-value heads"
  divides "$PP" "$layers" "for this PP, the number of layers"
  divides "$EP" "$experts" "for this EP, the number of experts"
  divides $((TP * PP * EP)) $((NODES * RANKS)) "with TP=$TP PP=$PP EP=$EP, NODES x RANKS"
  local replicas=$((NODES * RANKS / (TP * PP)))
  : "${GLOBAL_BATCH:=$(((128 + replicas - 1) / replicas * replicas))}"
  divides "$replicas" "$GLOBAL_BATCH" GLOBAL_BATCH
}

# pretrain MEGATRON_OPTION...: trains the model that the caller's variables describe.
pretrain() {
  : "${NODES:=1}" "${RANKS:=8}" "${STEPS:=2000}" "${SAVE_EVERY:=500}"
  check_sizes
  need "$here/pretrain_gpt.py" "add megatron to this image's workloads; it needs an NGC base"

  local precision=bf16 options=()
  case ${ENABLE_FP8:-0} in
    0 | false) ;;
    1 | true)
      precision=fp8
      options+=(--fp8-format=hybrid --fp8-amax-history-len=1024 --fp8-amax-compute-algo=max)
      ;;
    *) usage "$arguments" "ENABLE_FP8 must be 0 or 1, not '$ENABLE_FP8'" ;;
  esac
  if [[ ${MOCK_DATA:-0} != 0 ]]; then
    # NullTokenizer adds an end-of-document token to the size that it is given.
    options+=(--mock-data --tokenizer-type=NullTokenizer --vocab-size=$((vocabulary - 1)))
    precision+=-mock
  else
    need "$tokens.idx" "run ./download_dataset.sh $model, or set MOCK_DATA=1"
    options+=(--data-path="$tokens" --tokenizer-type=HuggingFaceTokenizer
      --tokenizer-model="$tokenizer")
  fi
  ((groups == heads)) || options+=(--group-query-attention --num-query-groups="$groups")
  ((TP == 1)) || options+=(--sequence-parallel)
  local checkpoints=${CHECKPOINTS:-$DATA_DIR/checkpoints/megatron/$model-$precision}

  run export CUDA_DEVICE_MAX_CONNECTIONS=1
  launch "$here/pretrain_gpt.py" \
    --num-layers="$layers" --hidden-size="$hidden" --ffn-hidden-size="$ffn" \
    --num-attention-heads="$heads" --seq-length="$length" --max-position-embeddings="$length" \
    --position-embedding-type=rope --rotary-base="$rotary_base" --normalization=RMSNorm --swiglu \
    --disable-bias-linear --untie-embeddings-and-output-weights --no-masked-softmax-fusion \
    --attention-dropout=0 --hidden-dropout=0 --init-method-std=0.01 \
    --tensor-model-parallel-size="$TP" --pipeline-model-parallel-size="$PP" \
    --use-distributed-optimizer --overlap-grad-reduce --overlap-param-gather \
    --bf16 --transformer-impl=transformer_engine \
    --micro-batch-size=1 --global-batch-size="$GLOBAL_BATCH" --train-iters="$STEPS" \
    --lr=1.5e-4 --min-lr=1.5e-5 --lr-decay-style=cosine --lr-warmup-fraction=0.05 \
    --adam-beta2=0.95 --weight-decay=0.1 --clip-grad=1 \
    --save="$checkpoints" --load="$checkpoints" --save-interval="$SAVE_EVERY" \
    --use-dist-ckpt --override-opt_param-scheduler \
    --split=98,1,1 --eval-interval=1000 --eval-iters=10 --log-interval=1 --log-throughput \
    "${options[@]}" "$@"
}
