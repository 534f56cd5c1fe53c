"""Compiles a CUDA kernel with the nvcc of NVIDIA's wheels, for the targets that it is given."""

import os
import subprocess
from pathlib import Path

import nvidia
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CUDA = Path(nvidia.__path__[0]) / "cu13"


class Nvcc(build_ext):
    def build_extension(self, extension):
        target = Path(self.get_ext_fullpath(extension.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        sm = os.environ["TORCH_CUDA_ARCH_LIST"].replace(".", "")
        flags = [f"-gencode=arch=compute_{sm},code=sm_{sm}", "-shared", "-Xcompiler=-fPIC"]
        flags += [f"-I{folder}" for folder in self.include_dirs] + [f"-L{CUDA / 'lib'}"]
        subprocess.run([CUDA / "bin/nvcc", *flags, *extension.sources, "-o", target], check=True)


setup(
    py_modules=[],
    ext_modules=[Extension("own_kernel", ["kernel.cu"])],
    cmdclass={"build_ext": Nvcc},
)
