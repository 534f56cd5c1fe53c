"""Measures an image, then judges it."""

import importlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from imgforge import checks
from imgforge.checks.catalogue import HOST, select_checks
from imgforge.checks.frame import Check
from imgforge.engine.client import Engine
from imgforge.engine.gpus import has_gpus
from imgforge.engine.halting import halt
from imgforge.engine.layers import Companion
from imgforge.model.errors import InputError
from imgforge.model.expectation import Expectation
from imgforge.model.inventory import Inventory
from imgforge.model.progress import SILENT, Progress
from imgforge.model.report import Contents, Report
from imgforge.pipeline.contents import SECTIONS, contents_of
from imgforge.pipeline.measures import Examined
from imgforge.pipeline.probing import take_inventory
from imgforge.pipeline.smoke import run_smoke_tests


def verify_image(
    engine: Engine,
    image: str,
    expectation: Expectation,
    progress: Progress = SILENT,
    *,
    only: Sequence[str] = (),
    gpus: bool = False,
    companion: Companion | None = None,
) -> Report:
    """Everything runs by ID, so the report is about one image even if its name moves meanwhile.

    `only` holds globs over check ids. Such a partial report has no basis, so it opens no gate.
    """
    info = engine.inspect(image)
    if info is None:
        raise InputError(f"the engine has no image {image}", fix="build or pull it first")
    chosen = select_checks(only)
    progress.say(f"{expectation.tag}: probing the image")
    request = checks.probe_request(expectation, chosen)
    if not only:
        request["sections"] = sorted({*request["sections"], *SECTIONS})
    with progress.stage("verify"):
        examined = Examined(engine, info, expectation, request, gpus, progress, companion)
        inventory = _measure(examined, chosen)
    if unbounded := " or ".join(sorted(engine.unenforced)):
        progress.say(f"warning: this engine sets no limit on the {unbounded} of the image's tests")
    if not inventory.no_probe and any(c.id in ("workload.*", "smoke.*") for c in chosen):
        entrypoint = inventory.bad_entrypoint is None
        with progress.stage("smoke tests"):
            runs = run_smoke_tests(engine, info.id, expectation, entrypoint, progress)
        inventory = replace(inventory, runs=runs)
    return Report(
        tag=expectation.tag,
        image=engine.config_digest(info),
        cluster=expectation.cluster.name if expectation.cluster else None,
        checks=checks.judge(inventory, expectation, chosen),
        basis="" if only else checks.basis(expectation),
        contents=Contents(info.platform, info.size) if only else contents_of(info, inventory),
    )


def use_gpus(engine: Engine, asked: bool | None) -> bool:
    """With no word from the user, the GPU checks run where they can."""
    return has_gpus(engine) if asked is None else asked


def _measure(examined: Examined, chosen: Sequence[Check]) -> Inventory:
    """The probe and the host's own measures, side by side."""
    names = sorted({name for check in chosen for name in check.needs if name.startswith(HOST)})
    modules = [f"imgforge.pipeline.measures.{name.removeprefix(HOST)}" for name in names]
    with ThreadPoolExecutor(max(1, len(names))) as pool:
        jobs = [pool.submit(importlib.import_module(name).measure, examined) for name in modules]
        try:
            inventory = take_inventory(examined.engine, examined.image.id, examined.request)
            measured = {name: job.result() for name, job in zip(names, jobs, strict=True)}
        except KeyboardInterrupt:
            halt(jobs)
            raise
    return replace(inventory, sections={**inventory.sections, **measured})
