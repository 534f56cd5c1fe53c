"""What every resolver works with."""

from dataclasses import dataclass, field
from functools import cached_property

from imgforge.cache.store import Store
from imgforge.engine.client import Engine
from imgforge.lock.host import Host
from imgforge.model.progress import SILENT, Progress


@dataclass
class Session:
    """The engine is reached only once something needs it."""

    store: Store = field(default_factory=Store.default)
    progress: Progress = SILENT
    offline: bool = False
    host: Host = field(default_factory=Host)

    @cached_property
    def engine(self) -> Engine:
        return Engine.connect()
