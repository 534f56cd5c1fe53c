description: ChatGLM3 and Baichuan2 fine-tuned in BF16 or FP8, with the /opt/NeMo of NeMo's 24.03 image
workspace: nemo-sft
needs: [common]
pip: [huggingface-hub, pyyaml]
smoke:
  command: [env, PYTHONPATH=../common, python3, -B, check.py]
  passes: values-match
  timeout: 120
