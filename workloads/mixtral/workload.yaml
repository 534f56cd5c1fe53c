description: Mixtral 8x7B, trained through transformers or Megatron-LM
workspace: Megatron-LM
needs: [causal-lm]
smoke:
  command: [bash, lm/smoke.sh, mixtral, "tiny-mixtral"]
  gpu_command: [bash, start_transformers.sh, "tiny-mixtral"]
  passes: loss-falls
  timeout: 300
