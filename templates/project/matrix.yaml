# yaml-language-server: $schema=./matrix.schema.json
version: 1
# repository: registry.example.com/ml/train    # where `imgforge build --push` publishes

clusters:
  # Where the images will run, and so what "correct" means. Add `gpu: h100` once they hold torch,
  # or start from a built-in profile: `extends: h100-ib`.
  mine:
    nic: mlx5
    env:
      NCCL_SOCKET_IFNAME: eth0

images:
  # Small, and made of public parts, so that the first build pulls no image.
  starter:
    base: {bootstrap: debian12}
    platform: native
    cluster: mine
    rdma: {source: distro}
    pip:
      - numpy==1.26.4
    # requirements: [requirements.txt]    # pins that you have already
    smoke:
      numpy: python -c "import numpy; assert numpy.ones(3).sum() == 3"

  # A training image on NGC:
  # train:
  #   matrix: {ngc: [24.10, 25.03]}
  #   tag: "ngc{{ ngc }}"
  #   base: "nvcr.io/nvidia/pytorch:{{ ngc }}-py3"
  #   cluster: h100-ib
  #   pip: [accelerate==1.6.0]
  #   workloads: [vit, collectives]
