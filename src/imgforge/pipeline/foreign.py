"""Verifies an image that has no matrix entry."""

from imgforge.engine.client import Engine
from imgforge.model.expectation import Expectation
from imgforge.model.progress import SILENT, Progress
from imgforge.model.reference import Reference
from imgforge.model.report import Report
from imgforge.model.spec import Cluster
from imgforge.pipeline.verify import verify_image


def verify_foreign(
    engine: Engine, image: str, cluster: Cluster | None, progress: Progress = SILENT
) -> Report:
    """Pulls it if the engine does not hold it."""
    reference = Reference.parse(image)
    if engine.inspect(image) is None:
        engine.pull(reference, None, progress)
    tag = image if image.startswith("sha256:") else reference.tag or image
    return verify_image(engine, image, Expectation(tag=tag, cluster=cluster), progress)
