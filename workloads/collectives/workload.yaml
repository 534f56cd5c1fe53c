description: All-reduce under torchrun, with the values checked on every rank
workspace: collectives
pip: [torch]
apt: []
smoke:
  command: [env, RANKS=2, bash, start_all_reduce.sh, --device=cpu, --elements=4096]
  gpu_command: [bash, start_all_reduce.sh, --elements=1048576]
  passes: values-match
  timeout: 300
