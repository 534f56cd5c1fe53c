"""Puts the launchers' commands to Megatron-LM's own code. Each function yields the faults."""

import contextlib
import ctypes
import importlib.machinery
import importlib.util
import io
import os
import subprocess
import sys
import traceback
import warnings
from pathlib import Path

from commands import CHECKOUT

DATASETS = CHECKOUT / "megatron/core/datasets"


class NeedsDriver(Exception):
    pass


def helper_faults():
    # By its path, since the package around it may need the GPU driver.
    spec = importlib.machinery.PathFinder.find_spec("helpers", [str(DATASETS)])
    if spec is None:
        yield f"{DATASETS} has no helpers module built for this Python"
        return
    import numpy as np

    helpers = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(helpers)
    sources, positions = np.zeros(4, np.int16), np.zeros(4, np.int64)
    helpers.build_blending_indices(sources, positions, np.array([0.75, 0.25]), 2, 4, False)
    if sorted(sources) != [0, 0, 0, 1]:
        yield f"it blends two datasets, three to one, as {sources}"
    # Megatron runs this make at every start, while the other ranks wait.
    try:
        done = subprocess.run(["make", "--question", "-sC", DATASETS], timeout=60)
    except FileNotFoundError:
        yield "Megatron runs make at every start, and there is no make"
        return
    if done.returncode:
        yield "make would compile the helper again at the start of a job"


def _load_driver():
    """Transformer Engine links to the driver. With none on the host, NGC's own copy will do."""
    for library in ("libcuda.so.1", *Path("/usr/local/cuda/compat").glob("**/libcuda.so.1")):
        with contextlib.suppress(OSError):
            ctypes.CDLL(str(library))
            return


def _import_parser():
    if not (CHECKOUT / "megatron/training/arguments.py").exists():
        sys.exit(f"{CHECKOUT} lacks Megatron's parser, megatron/training/arguments.py")
    sys.path.insert(0, str(CHECKOUT))
    warnings.simplefilter("ignore")
    _load_driver()
    try:
        importlib.import_module("pretrain_gpt")
    except (ImportError, OSError) as error:
        if "libcuda.so" in str(error):
            raise NeedsDriver(f"importing Megatron needs the GPU driver: {error}") from None
        raise
    return importlib.import_module("megatron.training.arguments")


def parser_faults(commands):
    megatron = _import_parser()
    for command in commands:
        os.environ.update(command.environment, WORLD_SIZE=str(command.world))
        sys.argv = ["pretrain_gpt.py", *command.arguments]
        said = io.StringIO()
        try:
            with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
                arguments = megatron.validate_args(megatron.parse_args())
                megatron.core_transformer_config_from_args(arguments)
        except SystemExit:
            yield f"{command.name}: {said.getvalue().splitlines()[-1]}"
        except (AssertionError, RuntimeError, ValueError) as error:
            line = traceback.extract_tb(error.__traceback__)[-1].line
            yield f"{command.name}: {str(error) or line}"
