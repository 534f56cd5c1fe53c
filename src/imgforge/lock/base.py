"""Pins the base by digest, and measures what it already holds."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from imgforge.cache.atomic import write_atomically
from imgforge.engine.container import EXCHANGE, RESULTS, Job, run
from imgforge.lock.session import Session
from imgforge.model.bundled import PACKAGE
from imgforge.model.errors import InputError, ServiceError
from imgforge.model.hashing import hash_file, hash_value
from imgforge.model.lock import LockedBase
from imgforge.model.reference import Reference
from imgforge.model.spec import ImageSpec

_MEASURE = f"""
cat /etc/os-release > {RESULTS}/os-release
getconf GNU_LIBC_VERSION > {RESULTS}/glibc
dpkg-query -W -f '${{db:Status-Status}} ${{Package}}\\n' > {RESULTS}/debs
python=$(command -v python3 || command -v python) || exit 0
cd {EXCHANGE} && "$python" -B -m probe.base {RESULTS}/python
"""


@dataclass(frozen=True)
class Distribution:
    version: str
    requires: tuple[str, ...] = ()


@dataclass(frozen=True)
class BaseFacts:
    os: str  # as vendors name their builds: "ubuntu22.04"
    glibc: str = ""
    debs: frozenset[str] = frozenset()
    python: str | None = None
    executable: str = "/usr/bin/python3"
    distributions: Mapping[str, Distribution] = field(default_factory=dict)


def resolve_base(spec: ImageSpec, session: Session) -> LockedBase:
    if spec.base.kind == "bootstrap":
        return LockedBase(spec.base.name)
    reference = Reference.parse(spec.base.name)
    image = session.engine.inspect(spec.base.name)
    published = {Reference.parse(name).repository for name in image.repo_digests} if image else ()
    if image and not reference.digest and reference.repository not in published:
        session.progress.say(f"{spec.base.name} comes from no registry: locking the local image")
        digest, local = image.id, True
    else:
        digest, local = session.engine.pull(reference, spec.platform, session.progress), False
        image = session.engine.inspect(str(reference.with_digest(digest)))
    if image is None or image.platform != spec.platform:
        raise InputError(
            f"{spec.base.name} has no image for {spec.platform}",
            place=spec.place("base"),
            fix=f"set `platform: {image.platform}`" if image else "choose another base",
        )
    user = "" if image.user in ("root", "0", "0:0", "root:root") else image.user
    depth = len(image.layers), len(session.engine.history(image.id))
    return LockedBase(spec.base.name.partition("@")[0], digest, local, user, *depth)


def base_image(base: LockedBase, platform: str, session: Session) -> str:
    """Makes sure that the engine holds exactly the locked base, and returns its ID."""
    if base.local:
        image = session.engine.inspect(base.name)
        if image is None or image.id != base.digest:
            raise InputError(
                f"the local image {base.name} is not the one that was locked",
                cause=f"locked {base.digest}, found {image.id if image else 'none'}",
                fix="load that image, or run `imgforge lock --upgrade base`",
            )
        return image.id
    reference = Reference.parse(base.name).with_digest(base.digest or "")
    image = session.engine.inspect(str(reference))
    if image is None and not session.offline:
        session.engine.pull(reference, platform, session.progress)
        image = session.engine.inspect(str(reference))
    if image is None:
        raise ServiceError(f"the engine does not hold {reference}", fix="run without --offline")
    return image.id


def measure(spec: ImageSpec, base: LockedBase, session: Session) -> BaseFacts:
    """A base never changes, so it is measured once for each version of the probe."""
    if spec.base.kind == "bootstrap":
        return BaseFacts(os=spec.base.name)
    probe = [hash_file(PACKAGE / "probe" / name) for name in ("base.py", "distributions.py")]
    key = hash_value([base.digest, spec.platform, _MEASURE, probe])
    kept = session.store.root / "bases" / f"{key}.json"
    if not kept.exists():
        job = Job(
            base_image(base, spec.platform, session),
            ["/bin/sh", "-c", _MEASURE],
            timeout=300,
            files={f"{EXCHANGE}/probe": PACKAGE / "probe"},
            user="0",
        )
        outcome = run(session.engine, job)
        if outcome.exit_code != 0 or not outcome.results.get("debs"):
            raise InputError(
                f"{base.name} cannot serve as a base",
                cause=outcome.tail(5),
                place=spec.place("base"),
                fix="use a Debian or Ubuntu image; if it has Python, that must be 3.8 or later",
            )
        texts = {name: data.decode(errors="replace") for name, data in outcome.results.items()}
        write_atomically(kept, json.dumps(texts))
    return _parse(json.loads(kept.read_text(encoding="utf-8")))


def _parse(texts: Mapping[str, str]) -> BaseFacts:
    release = dict(re.findall(r'^(\w+)="?([^"\n]*)', texts["os-release"], re.MULTILINE))
    python = json.loads(texts.get("python", "{}"))
    return BaseFacts(
        os=release.get("ID", "") + release.get("VERSION_ID", ""),
        glibc=texts["glibc"].strip().rpartition(" ")[2],
        debs=frozenset(re.findall(r"^installed (\S+)", texts["debs"], re.MULTILINE)),
        python=python.get("version"),
        executable=python.get("executable", BaseFacts.executable),
        distributions={
            name: Distribution(found["version"], tuple(found["requires"]))
            for name, found in python.get("distributions", {}).items()
        },
    )
