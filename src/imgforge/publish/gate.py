"""Only an image that passed today's checks gets through."""

from imgforge.engine.client import Engine, ImageInfo
from imgforge.model.errors import ImageError
from imgforge.model.report import BLOCKING, Report


def admit(engine: Engine, report: Report, *, basis: str, image: str) -> ImageInfo:
    """The image that the report is about. Use its ID from here on: a name can move."""

    def refuse(cause: str, fix: str = f"run `imgforge build {report.tag}`") -> ImageError:
        return ImageError(f"{report.tag} was not pushed", cause=cause, fix=fix)

    if not report.passed:
        blocking = [f"{c.id}: {c.summary}" for c in report.checks if c.status in BLOCKING]
        raise refuse(
            "\n".join(blocking) or "its report holds no checks",
            "correct what the report shows, and build again",
        )
    if report.basis != basis:
        raise refuse("the checks, its cluster profile or its waivers changed since it was verified")
    info = engine.inspect(image)
    if info is None:
        raise refuse(f"the engine has no image {image}")
    if (found := engine.config_digest(info)) != report.image:
        raise refuse(f"{image} is {found}, and the image that passed was {report.image}")
    return info
