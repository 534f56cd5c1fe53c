"""A machine's architecture, as an image and as `uname -m` name it."""

MACHINES = {"linux/amd64": "x86_64", "linux/arm64": "aarch64"}


def platform_of(machine: str) -> str:
    return next((name for name, its in MACHINES.items() if its == machine), f"linux/{machine}")
