"""One request to a registry, and the scopes that it needs."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import httpx

TIMEOUT = 60


@dataclass(frozen=True)
class Call:
    """A request. A `content` that is a function is called each time the body is sent."""

    method: str
    url: httpx.URL
    scopes: tuple[str, ...] = ()
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    content: bytes | Callable[[], Iterable[bytes]] | None = field(default=None, repr=False)
    timeout: float = TIMEOUT


def pull(repository: str) -> tuple[str, ...]:
    return (f"repository:{repository}:pull",)


def push(repository: str) -> tuple[str, ...]:
    return (f"repository:{repository}:pull,push",)
