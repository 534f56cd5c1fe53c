#!/usr/bin/env python3
"""infer.py [PROMPT] [--model FOLDER]: answers with what start_ft.sh saved. See --help."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "common"))
    from finetune import infer

    infer.main("chatglm3", example="类型#裙*颜色#蓝色*风格#简约")
