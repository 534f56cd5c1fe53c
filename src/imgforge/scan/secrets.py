"""Recognises credentials in text. What it returns never holds the secret itself."""

import base64
import binascii
import re
from collections.abc import Iterator

# Each begins with plain text, which is what makes searching for it fast.
_TOKENS = {
    "a private key": rb"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----"
    rb"(?:\s|\\n)+(?:[\w-]+: (?:(?!-----)[\s\S]){0,1000}?)?[\w+/]{40}",
    "a Hugging Face token": rb"hf_[A-Za-z]{34}\b",
    "a GitHub token": rb"g(?:h[pousr]_[A-Za-z0-9]{36}\b|ithub_pat_\w{60})",
    "a GitLab token": rb"glpat-[\w-]{20}",
    "an NGC key": rb"nvapi-[\w-]{60}",
    "a PyPI token": rb"pypi-AgE[\w-]{50}",
    "a Slack token": rb"xox[abp]-\d{8,}-[\w-]{20}",
    "an AWS key": rb"AKIA(?![A-Z0-9]{9}EXAMPLE)[A-Z2-7]{16}\b",
}
_PATTERNS = {kind: re.compile(pattern) for kind, pattern in _TOKENS.items()}
_ENCODED_PEM = re.compile(rb"LS0tLS1CRUdJTi[A-Za-z0-9+/\r\n]{100,}")
_ENCODED = re.compile(rb"[A-Za-z0-9+/]{24,}")
_URL_LOGIN = re.compile(rb"://([^/\s:@'\"]*):([^/\s@'\"]+)@[\w\[]")
_SECRET_NAME = rb"(?:token|secret|passw(?:or)?d|api_?key|access_key|private_key|\bauth)"
_ASSIGNED = re.compile(
    rb"([\w.-]{0,60}" + _SECRET_NAME + rb")[\"']?[ \t]*[=:][ \t]*[\"']?([^\s\"',;]{8,})", re.I
)
_NETRC = re.compile(rb"\bpassword\s+(\S+)")
_PLACEHOLDER = re.compile(
    rb"^[/~.]|[$<{%*(]|^(password|passwd|pass|token|secret|none|true|false|null|x+)$"
    rb"|example|your|changeme|dummy",
    re.I,
)


def known_forms(text: bytes) -> Iterator[str]:
    """Keys and tokens that their form gives away, wherever they stand."""
    yield from (kind for kind, pattern in _PATTERNS.items() if pattern.search(text))
    for found in _ENCODED_PEM.finditer(text):
        if b"PRIVATE KEY" in _decoded(found.group()):
            yield "a private key, in base64"


def in_settings(text: bytes, *, netrc: bool = False) -> Iterator[str]:
    """For a place that holds settings: there, a name or a URL gives a secret away as well."""
    yield from known_forms(text)
    if _has_login(text):
        yield "a password in a URL"
    for name, value in _ASSIGNED.findall(text):
        if not _PLACEHOLDER.search(value):
            yield f"a value for {name.decode()}"
    if netrc and any(not _PLACEHOLDER.search(value) for value in _NETRC.findall(text)):
        yield "a password"
    for found in _ENCODED.finditer(text):
        plain = _decoded(found.group())
        yield from (f"{kind}, in base64" for kind in known_forms(plain))
        if _has_login(plain):
            yield "a password in a URL, in base64"


def _has_login(text: bytes) -> bool:
    return any(not _PLACEHOLDER.search(password) for _, password in _URL_LOGIN.findall(text))


def _decoded(encoded: bytes) -> bytes:
    digits = b"".join(encoded.split())
    try:
        return base64.b64decode(digits + b"==")
    except binascii.Error:
        return base64.b64decode(digits[:-1] + b"==")
