description: ChatGLM3-6B fine-tuned in full under DeepSpeed or with LoRA, also in FP8; inference
workspace: ChatGLM3/finetune_demo
needs: [finetune]
pip: ["transformers<4.45"] # the tokenizer that comes with the weights breaks on later ones
smoke:
  command: [bash, smoke.sh]
  gpu_command: [bash, smoke.sh, --device=cuda]
  passes: loss-falls
  timeout: 300
