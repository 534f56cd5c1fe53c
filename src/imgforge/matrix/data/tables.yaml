# What the compatibility rules know, in the form of a matrix's `tables`.
# A figure that has not been confirmed is left out: the built image is measured instead.

bases:
  debian12: {distribution: debian12}
  debian13: {distribution: debian13}
  nvcr.io/nvidia/pytorch:23.1[0-2]-py3: {distribution: ubuntu22.04}
  nvcr.io/nvidia/pytorch:24.0[1-9]-py3: {distribution: ubuntu22.04}
  nvcr.io/nvidia/pytorch:24.10-py3: {distribution: ubuntu22.04, cuda: 12.6.2, cublas: 12.6.3.3}
  nvcr.io/nvidia/pytorch:24.1[12]-py3: {distribution: ubuntu24.04}
  nvcr.io/nvidia/pytorch:25.0[1-9]-py3: {distribution: ubuntu24.04}
  nvcr.io/nvidia/pytorch:25.10-py3: {distribution: ubuntu24.04, cuda: 13.0.2, cublas: 13.1.0.3}
  nvcr.io/nvidia/pytorch:23.10-py3: {cuda: 12.2.2, cublas: 12.2.5.6}
  nvcr.io/nvidia/pytorch:23.12-py3: {cublas: 12.3.4.1}
  nvcr.io/nvidia/pytorch:24.01-py3: {cuda: 12.3.2, cublas: 12.3.4.1}
  nvcr.io/nvidia/pytorch:24.03-py3: {cuda: 12.4.0, cublas: 12.4.2.65}
  nvcr.io/nvidia/pytorch:24.05-py3:
    cuda: 12.4.1
    cublas: 12.4.5.8
    forward_drivers: [470.57, 525.85, 535.86, 545.23]
  nvcr.io/nvidia/pytorch:24.07-py3: {cuda: 12.5.1}
  nvcr.io/nvidia/pytorch:24.12-py3: {cuda: 12.6.3}
  nvcr.io/nvidia/pytorch:25.01-py3: {cuda: 12.8.0, cublas: 12.8.3.14}
  nvcr.io/nvidia/pytorch:25.03-py3: {cuda: 12.8.1, cublas: 12.8.4.1}
  nvcr.io/nvidia/pytorch:25.06-py3: {cuda: 12.9.1}

# The oldest driver that runs every release of a CUDA major (minor-version compatibility).
cuda:
  11: {driver: 450}
  12: {driver: 525}
  # Which older branches run CUDA 13 by forward compatibility is unconfirmed, so none is refused.
  13: {driver: 580, datacenter_exempt: true}

# Only data-centre GPUs can use a base's `forward_drivers`.
gpus:
  h20: {compute: 9.0, datacenter: true}
  h100: {compute: 9.0, datacenter: true}
  rtx4090: {compute: 8.9, datacenter: false}
  rtx6000-ada: {compute: 8.9, datacenter: false}

ofed:
  5.8-*: {builds: [ubuntu20.04, ubuntu22.04], lacks: [ubuntu24.04]}
