"""Runs the trials and the workloads on this machine's GPUs, where containers may have them."""

import json
from dataclasses import replace
from typing import Any

from imgforge.engine import container
from imgforge.engine.client import Engine
from imgforge.engine.container import EXCHANGE, RESULTS, Job
from imgforge.model.bundled import PACKAGE
from imgforge.pipeline.measures import Examined
from imgforge.pipeline.smoke import RESULT, workload_job
from imgforge.probe.child import BOOTSTRAP
from imgforge.probe.gpu_trials import LOCAL_NCCL

TIMEOUT = 900


def measure(examined: Examined) -> dict[str, Any]:
    if not examined.gpus:
        return {}
    engine, image, expectation = examined.engine, examined.image.id, examined.expectation
    examined.progress.say(f"{expectation.tag}: trying the GPUs")
    facts = run_trials(engine, image, "cuda")
    facts["workloads"] = {}
    for workload in expectation.workloads if "matmul" in facts["trials"] else ():
        if workload.gpu_command:
            examined.progress.say(f"{expectation.tag}: running gpu.workload.{workload.name}")
            job = workload_job(image, workload, facts["entrypoint"])
            job = replace(job, command=workload.gpu_command, env={**job.env, **LOCAL_NCCL})
            outcome = container.run(engine, replace(job, gpus=True))
            facts["workloads"][workload.name] = {
                "exit_code": outcome.exit_code,
                "output": outcome.output,
                "result": outcome.results.get(RESULT, b"").decode(errors="replace"),
            }
    return facts


def run_trials(engine: Engine, image: str, device: str) -> dict[str, Any]:
    """Through the entrypoint, where NGC sets up forward compatibility, or else round it."""
    arguments = (EXCHANGE, "probe.gpu_trials", "main", device, f"{RESULTS}/{RESULT}")
    failures = []
    for entrypoint in (True, False):
        for python in ("python3", "python"):
            job = Job(
                image,
                (python, "-c", BOOTSTRAP, *arguments),
                TIMEOUT,
                files={f"{EXCHANGE}/probe": PACKAGE / "probe"},
                entrypoint=entrypoint,
                gpus=device == "cuda",
            )
            outcome = container.run(engine, job)
            try:
                trials = dict(json.loads(outcome.results[RESULT]))
            except (KeyError, ValueError, TypeError, RecursionError):
                failures.append(outcome)
            else:
                return {"trials": trials, "entrypoint": entrypoint, "output": outcome.tail()}
            if outcome.exit_code != 127:
                break
    return {"trials": {}, "output": failures[0].tail()}
