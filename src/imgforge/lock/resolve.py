"""Brings a lock up to date, part by part, keeping every pin that still fits."""

import re
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from imgforge.lock.apt import resolve_apt
from imgforge.lock.base import BaseFacts, measure, resolve_base
from imgforge.lock.fetch import fetch_files
from imgforge.lock.files import MACHINES, needs_file, resolve_file
from imgforge.lock.inputs import input_hashes
from imgforge.lock.lockfile import validate
from imgforge.lock.python import resolve_python
from imgforge.lock.session import Session
from imgforge.lock.uv import Target
from imgforge.model.lock import FORMAT, Artifact, Lock, LockedApt
from imgforge.model.spec import ImageSpec
from imgforge.render.packages import apt_requests

PARTS = ("base", "apt", "python", "rdma", "nccl_plugin")


@dataclass(frozen=True)
class Upgrade:
    """What to resolve afresh although it still fits."""

    everything: bool = False
    names: frozenset[str] = frozenset()  # packages, or PARTS

    def __bool__(self) -> bool:
        return self.everything or bool(self.names)

    def covers(self, *names: str) -> bool:
        asked = {canonicalize_name(name) for name in self.names}
        return self.everything or any(canonicalize_name(name) in asked for name in names)


def resolve(spec: ImageSpec, old: Lock | None, upgrade: Upgrade, session: Session) -> Lock:
    inputs = input_hashes(spec)

    def holds(part: str) -> bool:
        return bool(old and old.inputs.get(part) == inputs[part] and not upgrade.covers(part))

    base = old.base if old and holds("base") else resolve_base(spec, session)
    same_base = bool(old and old.base == base and old.platform == spec.platform)
    facts = measure(spec, base, session)
    files = tuple(
        (old.file(name) if old and same_base and holds(name) else None)
        or resolve_file(spec, name, facts.os, session)
        for name in ("rdma", "nccl_plugin")
        if needs_file(spec, name)
    )

    requests = apt_requests(spec, has_python=bool(facts.python), installed=facts.debs)
    debs = list(old.debs()) if old else []
    keep = [deb for deb in debs if not upgrade.covers("apt", deb.name)]
    same_apt = old and (old.apt.requested, old.files, debs) == (requests, files, keep)
    if old and same_base and same_apt:
        apt = old.apt
    else:
        fetch_files(spec, files, session)
        apt = resolve_apt(spec, base, facts.os, requests, files, keep, session)

    target = _target(spec, facts, apt)
    wheels = old.python.wheels if old else ()
    pins = {w.name: w.version for w in wheels if not upgrade.covers("python", w.name)}
    same_target = old and Target(old.python.version, old.python.target) == target
    installer = old.python.installer if old and same_target and not upgrade.covers("uv") else None
    untouched = len(pins) == len(wheels) and not upgrade.covers("uv")
    if old and same_base and same_target and holds("python") and untouched:
        python = old.python
    else:
        python = resolve_python(spec, facts, target, pins, installer, session)

    lock = Lock(FORMAT, spec.platform, inputs, base, files, apt, python)
    validate(lock)
    return lock


def _target(spec: ImageSpec, facts: BaseFacts, apt: LockedApt) -> Target:
    """What the base lacks is known from the Debian packages that will supply it."""
    debs = {deb.name: deb for step in apt.steps.values() for deb in step}
    python = facts.python or _upstream(debs["python3"])
    return Target.of(python, MACHINES[spec.platform], facts.glibc or _upstream(debs["libc6"]))


def _upstream(deb: Artifact) -> str:
    return re.split(r"[^\d.]", deb.version.rpartition(":")[2])[0]
