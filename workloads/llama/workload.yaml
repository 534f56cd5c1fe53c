description: Llama 2 and 3, trained through transformers or Megatron-LM
workspace: Megatron-LM
needs: [causal-lm]
smoke:
  command: [bash, lm/smoke.sh, llama, "tiny-llama2,tiny-llama3"]
  gpu_command: [bash, start_transformers.sh, "tiny-llama2,tiny-llama3"]
  passes: loss-falls
  timeout: 300
