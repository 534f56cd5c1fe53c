"""Measures an image, then judges it."""

from dataclasses import replace

from imgforge import checks
from imgforge.engine.client import Engine
from imgforge.model.errors import InputError
from imgforge.model.expectation import Expectation
from imgforge.model.progress import SILENT, Progress
from imgforge.model.report import Report
from imgforge.pipeline.probing import take_inventory
from imgforge.pipeline.smoke import run_smoke_tests


def verify_image(
    engine: Engine, image: str, expectation: Expectation, progress: Progress = SILENT
) -> Report:
    """Everything runs by ID, so the report is about one image even if its name moves meanwhile."""
    info = engine.inspect(image)
    if info is None:
        raise InputError(f"the engine has no image {image}", fix="build or pull it first")
    progress.say(f"{expectation.tag}: probing the image")
    inventory = take_inventory(engine, info.id, checks.probe_request(expectation))
    if not inventory.no_probe:
        entrypoint = inventory.bad_entrypoint is None
        runs = run_smoke_tests(engine, info.id, expectation, entrypoint, progress)
        inventory = replace(inventory, runs=runs)
    return Report(
        tag=expectation.tag,
        image=engine.config_digest(info),
        cluster=expectation.cluster.name if expectation.cluster else None,
        checks=checks.judge(inventory, expectation),
        basis=checks.basis(expectation),
    )
