"""Decides where a build runs, and points its context at a base that can be had there."""

from pathlib import Path

from imgforge.cache.atomic import write_atomically
from imgforge.engine.remote import Builder, find_builder
from imgforge.lock.base import point_at_base
from imgforge.lock.session import Session
from imgforge.model.errors import InputError
from imgforge.model.lock import Lock
from imgforge.model.reference import Reference


def place_build(context: Path, lock: Lock, session: Session) -> Builder | None:
    """None stands for the engine."""
    base = lock.base
    if session.builder and session.offline:
        raise InputError(
            "--offline uses nothing but the cache and the engine", fix="leave out --builder"
        )
    builder = find_builder(session.builder) if session.builder else None
    if builder and base.local:
        session.progress.say(
            f"only the engine holds {base.name}, so this build runs there and not on {builder.name}"
        )
        builder = None
    if builder is None:
        point_at_base(context, base, lock.platform, session)
    elif base.digest:
        locked = Reference.parse(base.name).with_digest(base.digest)
        if (mirror := session.host.image_mirror(locked)) != locked:
            dockerfile = context / "Dockerfile"
            text = dockerfile.read_text(encoding="utf-8")
            written = f"\nFROM {base.name}@{base.digest}"
            write_atomically(dockerfile, text.replace(written, f"\nFROM {mirror}"))
    return builder
