"""Runs the workloads' smoke tests and the user's commands, each in a container of its own."""

from pathlib import PurePosixPath

from imgforge.engine import container
from imgforge.engine.client import Engine
from imgforge.engine.container import RESULTS, Job
from imgforge.model.expectation import Expectation
from imgforge.model.inventory import Run
from imgforge.model.progress import Progress
from imgforge.model.spec import Workload

RESULT = "result.json"


def run_smoke_tests(
    engine: Engine, image: str, expectation: Expectation, entrypoint: bool, progress: Progress
) -> dict[str, Run]:
    """By check id. One at a time, so that none spends its time limit waiting for a core."""
    tested = [workload for workload in expectation.workloads if workload.command]
    jobs = {f"workload.{w.name}": workload_job(image, w, entrypoint) for w in tested}
    for test in expectation.smoke:
        command = ("sh", "-ec", test.run)
        jobs[f"smoke.{test.name}"] = Job(image, command, test.timeout, entrypoint=entrypoint)
    runs = {}
    for id, job in jobs.items():
        progress.say(f"{expectation.tag}: running {id}")
        outcome = container.run(engine, job)
        runs[id] = Run(outcome.exit_code, outcome.output, outcome.results.get(RESULT))
    return runs


def workload_job(image: str, workload: Workload, entrypoint: bool) -> Job:
    return Job(
        image,
        workload.command,
        workload.timeout,
        env={"IMGFORGE_RESULT": f"{RESULTS}/{RESULT}"},
        entrypoint=entrypoint,
        workdir=str(PurePosixPath("/workspace", workload.workspace)),
    )
