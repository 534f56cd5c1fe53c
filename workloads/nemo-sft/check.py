"""Holds the commands that the launchers print against NeMo's scripts and configs, with no GPU."""

import ast
import os
import shlex
import subprocess
import sys
from pathlib import Path

import yaml
from demo import results

HERE = Path(__file__).resolve().parent
NEMO = Path(os.environ.get("NEMO_DIR", "/opt/NeMo")).resolve()
FAMILIES = {"chatglm3": "chatglm", "baichuan2": "baichuan2"}


def printed(step, model, fp8):
    """The script that a launcher would start, and its arguments."""
    env = {"PATH": os.environ["PATH"], "DRY_RUN": "1", "ENABLE_FP8": fp8, "NEMO_DIR": str(NEMO)}
    line = subprocess.check_output(
        ["bash", HERE / f"{step}.sh", model], env=env, text=True, timeout=60
    )
    words = shlex.split(line)
    place = next(place for place, word in enumerate(words) if word.endswith(".py"))
    return Path(words[place]), words[place + 1 :]


def calls(script, name):
    for node in ast.walk(ast.parse(script.read_bytes())):
        called = getattr(node, "func", None)
        if name in (getattr(called, "attr", None), getattr(called, "id", None)):
            yield node


def keys(node, prefix=""):
    """Every dotted key of a config, with its value."""
    for key, value in node.items() if isinstance(node, dict) else ():
        yield f"{prefix}{key}", value
        yield from keys(value, f"{prefix}{key}.")


def config(path):
    return dict(keys(yaml.safe_load(path.read_bytes())))


def flag_faults(script, arguments):
    known = {word.value for call in calls(script, "add_argument") for word in call.args}
    for flag in (argument.partition("=")[0] for argument in arguments):
        if flag not in known:
            yield f"{script.name} has no option {flag}"


def override_faults(script, arguments, model_config):
    runner = next(calls(script, "hydra_runner"), None)
    if runner is None:
        yield f"{script.name} takes no Hydra overrides"
        return
    where = {keyword.arg: keyword.value for keyword in runner.keywords}
    own = script.parent / where["config_path"].value / f"{where['config_name'].value}.yaml"
    known = {path: config(path) for path in (own, model_config)}
    given = [argument.partition("=")[0] for argument in arguments]
    for key in given:
        # Hydra lets ++ add any key, so a misspelt one would do nothing and say nothing.
        path = model_config if key.startswith("++") else own
        if key.lstrip("+") not in known[path]:
            yield f"{path.name} has no key {key.lstrip('+')}"
    for key, value in known[own].items():
        if value == "???" and key not in given:
            yield f"{own.name} requires {key}"


def faults(step, model):
    name = f"megatron_{FAMILIES[model]}_config.yaml"
    model_config = NEMO / "examples/nlp/language_modeling/conf" / name
    for fp8 in "01":
        script, arguments = printed(step, model, fp8)
        try:
            if step == "convert":
                yield from flag_faults(script, arguments)
            else:
                yield from override_faults(script, arguments, model_config)
        except FileNotFoundError as error:
            yield f"{error.filename} is missing"


def main():
    if not NEMO.is_dir():
        sys.exit(f"{NEMO} is missing\n  fix: build on NeMo's 24.03 image, or set NEMO_DIR")
    found = {
        f"{step}.sh {model} fits NeMo's script": sorted(set(faults(step, model)))
        for model in FAMILIES
        for step in ("convert", "finetune", "generate")
    }
    results.report(values=[results.value(name, [], wrong) for name, wrong in found.items()])
    results.skip("converting, fine-tuning and generating", "they need a GPU and the real weights")
    if any(found.values()):
        sys.exit("\n".join(sorted({fault for wrong in found.values() for fault in wrong})))
    print("\n".join(found))


if __name__ == "__main__":
    main()
