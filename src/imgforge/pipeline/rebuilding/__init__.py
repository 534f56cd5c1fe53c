"""The recipe that travels with a published image, and the build from it."""

from imgforge.pipeline.rebuilding.packing import pack

__all__ = ["pack"]
