"""The gate, and what goes to a registry behind it."""

from imgforge.publish.names import parse_repository

__all__ = ["parse_repository"]
