"""Fuzzes one function of targets.py with atheris, which is no dependency of the project:

    .venv/bin/uv pip install --target /tmp/atheris atheris
    PYTHONPATH=/tmp/atheris .venv/bin/python -m tests.fuzz elf /tmp/fuzz -max_total_time=20

Further flags are libFuzzer's. It stops at the first crash, or input that takes over 5 s or 1 GiB,
and leaves that input in the folder. Mend the fault, and add it to tests/unit/test_odd_input.py.
"""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["imgforge", "tarfile"]):
    from tests.fuzz import targets

from tests.fuzz import seeds

name, folder, *flags = sys.argv[1:]
corpus = Path(folder, name)
corpus.mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(getattr(seeds, name)()):
    (corpus / f"seed-{number}").write_bytes(seed.encode() if isinstance(seed, str) else seed)
limits = ["-timeout=5", "-rss_limit_mb=1024", "-seed=1", "-print_final_stats=1"]
arguments = [name, str(corpus), f"-artifact_prefix={corpus}-", *limits, *flags]
atheris.Setup(arguments, getattr(targets, name))
atheris.Fuzz()
