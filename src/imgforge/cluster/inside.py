"""Where on a node a test's programs run: in a container of the image, or in the node itself."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from imgforge.cluster.flags import docker_flags
from imgforge.cluster.remote import Job
from imgforge.model.spec import Cluster

Runtime = Literal["docker", "none"]  # none: the node is a pod or a pyxis step of the image already


@dataclass(frozen=True)
class Inside:
    cluster: Cluster
    runtime: Runtime = "none"
    image: str = ""
    privileged: bool | None = None

    def job(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> Job:
        """No image is pulled, since that would change the node."""
        if self.runtime == "none":
            return Job(tuple(argv), env or {})
        name = f"imgforge-{secrets.token_hex(6)}"
        line = ["docker", "run", "--rm", "--pull=never", f"--name={name}"]
        line += docker_flags(self.cluster, self.privileged)
        line += [f"--env={key}={value}" for key, value in (env or {}).items()]
        return Job((*line, self.image, *argv), after=("docker", "rm", "--force", name))
