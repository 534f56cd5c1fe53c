# Built against each other in a vendor's base, so replacing one breaks the rest.
protected: [torch, torchvision, transformer-engine, flash-attn, apex, numpy]

# What a base supplies under another name: installing the usual one would overwrite its files.
supplied_by:
  opencv-python: opencv
  opencv-python-headless: opencv
  opencv-contrib-python: opencv
  opencv-contrib-python-headless: opencv
  triton: pytorch-triton

# Always built from source, with what their setup.py needs and does not declare. Left to itself, a
# resolver would go back to a release of theirs that is old enough to have a wheel.
from_source:
  deepspeed:
    requires: ["setuptools<82", ninja, packaging, psutil, py-cpuinfo]
  flash-attn:
    requires: [ninja, packaging, psutil]
    env: {FLASH_ATTENTION_FORCE_BUILD: "TRUE"}  # or it tries to download a wheel
  mmcv:
    requires: ["setuptools<82", ninja, packaging, psutil]
    env: {MMCV_WITH_OPS: "1"}
