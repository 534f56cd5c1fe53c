"""The flags of `docker run` that a profile calls for."""

from imgforge.model.spec import Cluster


def docker_flags(cluster: Cluster, privileged: bool | None = None) -> list[str]:
    """`privileged` overrules the profile. Without it, the RDMA devices are passed by name."""
    flags = ["--gpus", "all"] if cluster.gpu else []
    if cluster.launch.privileged if privileged is None else privileged:
        flags.append("--privileged")
    elif cluster.has_rdma:
        flags.append("--device=/dev/infiniband")
    if cluster.gpu or cluster.has_rdma:  # both pin memory
        flags += ["--cap-add=IPC_LOCK", "--ulimit", "memlock=-1"]
    flags += ["--ulimit", "stack=67108864", "--net=host", "--ipc=host"]
    for target, source in cluster.launch.mounts.items():
        flags += ["-v", f"{source}:{target}"]
    return [*flags, *cluster.launch.flags]
