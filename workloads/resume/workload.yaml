description: An elastic job, which goes on from its checkpoint after a kill or on other ranks
needs: [common]
pip: [torch]
smoke:
  command: [env, PYTHONPATH=../common, python3, smoke.py]
  passes: values-match
  timeout: 600
