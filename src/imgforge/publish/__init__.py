"""The gate, and the push behind it."""

from imgforge.publish.names import parse_repository
from imgforge.publish.push import publish

__all__ = ["parse_repository", "publish"]
