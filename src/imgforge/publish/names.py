"""The names under which an image is published."""

from imgforge.model.errors import InputError
from imgforge.model.reference import TAG, Reference

SHORT_FINGERPRINT = 12


def parse_repository(text: str) -> Reference:
    """Refuses a bare name too, which Docker would send to Docker Hub without a word."""
    name = Reference.parse(text)
    if name.tag or name.digest:
        host_alone = "/" not in text and (name.tag or "").isdecimal()
        raise InputError(
            f"{text!r} is not a repository",
            cause="it names a registry and no path in it"
            if host_alone
            else "it ends in a tag or a digest, and the tag comes from the matrix",
            fix=f"use {text}/train" if host_alone else f"use {name.repository}",
        )
    if not text.startswith(f"{name.host}/"):
        raise InputError(
            f"the repository {text!r} is not written as host/path",
            cause="Docker would take it for a repository on Docker Hub",
            fix=f"write it like registry.example.com/ml/train; for Docker Hub, {name.repository}",
        )
    return name


def fingerprint_tag(tag: str, fingerprint: str) -> str:
    short = fingerprint.removeprefix("sha256:")[:SHORT_FINGERPRINT]
    if not TAG.fullmatch(f"{tag}-{short}"):
        raise InputError(
            f"{tag}-{short} is not a legal tag",
            cause="a tag is up to 128 letters, digits, '_', '.' and '-'",
            fix=f"keep the image's tag to {127 - SHORT_FINGERPRINT} characters",
        )
    return f"{tag}-{short}"
