"""A CycloneDX bill of materials, from what an image was measured to hold."""

import json
import uuid
from collections.abc import Iterator
from importlib.metadata import version as own_version
from pathlib import PurePosixPath
from typing import Any

from packageurl import PackageURL

from imgforge.model.report import Contents, Report

_CUDA_LIBRARIES = ("cuda", "cublas", "cudnn", "nccl")

# Plain JSON: CycloneDX's library takes longer over this than a small push does over its layers.
Component = dict[str, Any]


def sbom(report: Report) -> bytes:
    """The same bytes for the same image: it has no time, and its serial number is derived."""
    contents = report.contents
    image = _component("container", "image", report.tag, report.image)
    if contents.unknown:
        image["properties"] = [
            {"name": "imgforge:not-measured", "value": part} for part in sorted({*contents.unknown})
        ]
    parts = [*_system(contents), *_debs(contents), *_python(contents), *_cuda(contents)]
    refs = sorted(part["bom-ref"] for part in parts)
    tool = _component("application", "imgforge", "imgforge", own_version("imgforge"))
    document = {
        "$schema": "http://cyclonedx.org/schema/bom-1.6.schema.json",
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "serialNumber": uuid.UUID(int=0).urn,
        "metadata": {"component": image, "tools": {"components": [tool]}},
        **({"components": sorted(parts, key=_order)} if parts else {}),
        "dependencies": [
            {"ref": ref, **({"dependsOn": refs} if refs and ref == "image" else {})}
            for ref in sorted([*refs, "image"])
        ],
    }
    serial = uuid.uuid5(uuid.NAMESPACE_OID, json.dumps(document, sort_keys=True))
    return json.dumps({**document, "serialNumber": serial.urn}, sort_keys=True).encode()


def _order(part: Component) -> tuple[object, ...]:
    version = part.get("version")
    return part["type"], part["name"], version is None, version, part["bom-ref"]


def _component(kind: str, ref: str, name: str, version: str) -> Component:
    return {"type": kind, "bom-ref": ref, "name": name} | ({"version": version} if version else {})


def _system(contents: Contents) -> Iterator[Component]:
    name, _, version = contents.system.partition(" ")
    if name:
        yield _component("operating-system", "system", name, version)


def _debs(contents: Contents) -> Iterator[Component]:
    """Advisories name a release and a source package, so scanners need both."""
    vendor = contents.system.partition(" ")[0] or "debian"
    for name, version in contents.debs.items():
        qualifiers = {
            "distro": contents.system.replace(" ", "-"),
            "upstream": contents.deb_sources.get(name, ""),
        }
        yield _library(
            f"deb:{name}", name, version, _purl("deb", vendor, name, version, qualifiers)
        )


def _python(contents: Contents) -> Iterator[Component]:
    for name, version in contents.python.items():
        yield _library(f"pypi:{name}", name, version, _purl("pypi", None, name, version, {}))


def _cuda(contents: Contents) -> Iterator[Component]:
    """As they report themselves, whichever package brought them, and the files that load."""
    for name in _CUDA_LIBRARIES:
        for version in sorted(set(contents.versions.get(name, "").split(", ")) - {""}):
            purl = _purl("generic", "nvidia", name, version, {})
            yield _library(f"cuda:{name}@{version}", name, version, purl)
    for path, version in contents.libraries.items():
        name = PurePosixPath(path).name.partition(".so")[0] or path
        part = _library(
            f"file:{path}", name, version, _purl("generic", "nvidia", name, version, {})
        )
        yield part | {"properties": [{"name": "imgforge:path", "value": path}]}


def _library(ref: str, name: str, version: str, purl: PackageURL | None) -> Component:
    return _component("library", ref, name, version) | ({"purl": purl.to_string()} if purl else {})


def _purl(
    kind: str, vendor: str | None, name: str, version: str, qualifiers: dict[str, str]
) -> PackageURL | None:
    stated = {key: value for key, value in qualifiers.items() if value}
    try:
        purl = PackageURL(kind, vendor, name, version or None, stated)
    except ValueError:
        return None
    return purl if purl.name else None
