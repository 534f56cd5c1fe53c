"""The image's labels. None changes with the time or the commit, or the fingerprint would."""

from imgforge.model.lock import Lock
from imgforge.model.reference import Reference
from imgforge.model.spec import ImageSpec

_OCI = "org.opencontainers.image."
# A label is inherited and cannot be removed, so those that speak of a base are emptied.
_INHERITED = (
    *("authors", "created", "description", "documentation", "licenses"),
    *("ref.name", "revision", "source", "url", "vendor"),
)


def labels(spec: ImageSpec, lock: Lock | None) -> dict[str, str]:
    """The OCI's standard ones, under the user's own."""
    standard = {"title": spec.name or spec.tag, "version": spec.tag}
    if spec.base.kind != "bootstrap":
        standard["base.name"], standard["base.digest"] = _base(spec, lock)
    if spec.base.kind == "registry":
        standard |= dict.fromkeys(_INHERITED, "")
    return {**{_OCI + name: value for name, value in standard.items()}, **spec.labels}


def _base(spec: ImageSpec, lock: Lock | None) -> tuple[str, str]:
    """Both are for finding the base in a registry, so a base that none holds has neither."""
    if spec.base.kind == "image" or (lock and lock.base.local):
        return "", ""
    name = str(Reference.parse(spec.base.name.partition("@")[0]))
    return name, (lock.base.digest or "") if lock else ""
