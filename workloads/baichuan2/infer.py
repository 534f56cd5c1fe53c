#!/usr/bin/env python3
"""infer.py [PROMPT] [--model FOLDER]: answers with what start.sh saved. See --help."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "common"))
    from finetune import infer

    infer.main("baichuan2", example="请用三句话介绍长城。")
