description: Baichuan2-7B fine-tuned with LoRA or in full under DeepSpeed, also in FP8; inference
workspace: Baichuan2/fine-tune
needs: [finetune]
smoke:
  command: [bash, smoke.sh]
  gpu_command: [bash, smoke.sh, --device=cuda]
  passes: loss-falls
  timeout: 300
