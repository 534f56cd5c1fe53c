"""What a profile demands of a node."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Mapping

_KINDS = {
    **dict.fromkeys(("name", "gpu", "driver", "nic", "peermem", "devices", "link"), str),
    **dict.fromkeys(("gpus", "ports", "mtu", "shm"), int),
    "nvlink": bool,
    "env": dict,
}


@dataclass(frozen=True)
class Demands:
    """The keys of `model.node_profile.for_node`. None: not stated."""

    name: str | None = None
    gpu: str | None = None
    driver: str | None = None
    nic: str | None = None
    peermem: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    gpus: int | None = None
    nvlink: bool | None = None
    devices: str | None = None
    ports: int | None = None
    link: str | None = None
    mtu: int | None = None
    shm: int | None = None

    @classmethod
    def read(cls, profile: object) -> Demands:
        """Raises ValueError for what is not a profile."""
        if not isinstance(profile, dict):
            raise ValueError("it is not a JSON object")
        stated = {key: value for key, value in profile.items() if value is not None}
        for key, value in stated.items():
            if key not in _KINDS:
                raise ValueError(f"{key!r} is not one of its keys: {', '.join(sorted(_KINDS))}")
            if type(value) is not _KINDS[key]:
                raise ValueError(f"{key!r} must be of the type {_KINDS[key].__name__}")
        stated["env"] = {name: str(value) for name, value in stated.get("env", {}).items()}
        return cls(**stated)

    def under(self, environment: Mapping[str, str]) -> Demands:
        return replace(self, env={**self.env, **environment})

    @property
    def wants_gpus(self) -> bool:
        return bool(self.gpu or self.gpus or self.nvlink or self.driver)

    @property
    def wants_rdma(self) -> bool:
        return self.nic != "none" and bool(self.nic or self.devices or self.ports or self.link)


def nccl_selects(setting: str, name: str, port: int | None = None) -> bool:
    """NCCL's lists: prefixes, each with an optional :port. `^` negates; `=` means whole names."""
    negated = setting.startswith("^")
    setting = setting[negated:]
    whole = setting.startswith("=")
    entries = [entry.split(":") for entry in setting[whole:].split(",")]
    matches = [
        (name == wanted if whole else name.startswith(wanted))
        and (port is None or rest[:1] in ([], [""], [str(port)]))
        for wanted, *rest in entries
        if wanted
    ]
    return (any(matches) or not matches) != negated
