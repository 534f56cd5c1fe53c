"""Runs a launcher at smoke size, then infer.py on what it saved.

MODEL_DIR names a downloaded model to use in place of the tiny one. An adapter is trained on it.
"""

import argparse
import contextlib
import io
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

from demo import engines, results

from finetune import fp8, models, tiny

SIZE = ["--max-length=32", "--batch-size=4", "--log-every=20"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family")
    parser.add_argument("launcher")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cpu")
    parser.add_argument("--lora", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        smoke(arguments, Path(scratch))


def smoke(arguments, scratch):
    on_gpu, given = arguments.device == "cuda", os.environ.get("MODEL_DIR")
    model = Path(given or scratch / "model")
    if given:
        models.require(model, "set MODEL_DIR to a downloaded model")
        family = models.settings(model, "config.json").get("model_type")
        note = f"ran the {family} model in {model}"
        size = ["--steps=20", "--learning-rate=0.0005"]
    else:
        tiny.write_model(model)
        note = (
            f"ran a tiny random Llama: the code of {arguments.family} comes with its weights, "
            "and runs only where MODEL_DIR names them"
        )
        size = ["--steps=60", "--learning-rate=0.003"]
    lora = arguments.lora or bool(given)
    results.report(notes=[note, "trained a LoRA adapter" if lora else "trained the full weights"])
    tiny.write_dialogues(scratch / "dialogues.json")
    os.environ.update(
        MODEL_DIR=str(model),
        DATA_FILE=str(scratch / "dialogues.json"),
        LORA=str(int(lora)),
        ZERO="2" if on_gpu else "off",
    )
    if not on_gpu:
        os.environ["RANKS"] = "1"
        check_deepspeed()

    def train_and_ask(name, **env):
        output = scratch / name
        command = ["bash", arguments.launcher, f"--device={arguments.device}", *SIZE, *size]
        if subprocess.run(command, env={**os.environ, "OUTPUT_DIR": str(output), **env}).returncode:
            sys.exit(f"{arguments.launcher} failed")
        question, taught = next(iter(tiny.LESSONS.items()))
        reply = ask(output, question, arguments.device)
        if given:  # so few steps need not change a real model's mind
            results.report(notes=[f"the saved {name} answers {question!r} with {reply!r}"])
        else:
            results.report(values=[results.value(f"reply of the saved {name}", taught, reply)])

    train_and_ask("result", ENABLE_FP8="0")
    if reason := fp8.obstacle(arguments.device):
        results.skip("fp8", reason)
    else:  # its losses go elsewhere, since two curves in a row would not fall
        train_and_ask("FP8 result", ENABLE_FP8="1", IMGFORGE_RESULT=str(scratch / "fp8.json"))


def check_deepspeed():
    """What a CPU can show: that DeepSpeed imports, and accepts the shipped configurations."""
    from deepspeed import DeepSpeedConfig

    for path in sorted(Path(__file__).parent.glob("zero*.json")):
        config = DeepSpeedConfig(engines.deepspeed_config(path, batch_size=4, passes=1))
        stage = int(config.zero_optimization_stage)
        results.report(
            values=[results.value(f"ZeRO stage of {path.name}", int(path.stem[4:]), stage)]
        )
    results.skip(
        "deepspeed", "training under DeepSpeed needs a GPU; torch's optimizer took the steps"
    )


def ask(model, question, device):
    """infer.py runs in this process, which has made its imports already."""
    options = [f"--model={model}", f"--device={device}", "--max-new-tokens=16"]
    sys.argv = ["infer.py", *options, question]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        runpy.run_path("infer.py", run_name="__main__")
    return printed.getvalue().strip().rpartition("\n")[2]  # a framework may have printed first


if __name__ == "__main__":
    main()
