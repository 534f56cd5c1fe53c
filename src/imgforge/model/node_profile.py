"""The part of a cluster profile that a node is checked against, as JSON."""

from dataclasses import asdict

from imgforge.model.spec import Cluster


def for_node(cluster: Cluster | None) -> dict[str, object]:
    """Holds only what the profile states, so a new key changes no image that does not use it."""
    if cluster is None:
        return {}
    stated = {
        "name": cluster.name,
        "gpu": cluster.gpu,
        "driver": cluster.driver,
        "nic": cluster.nic,
        "peermem": cluster.peermem,
        "env": {k: v for k, v in cluster.env.items() if k.startswith("NCCL_")} or None,
        **asdict(cluster.nodes),
    }
    return {key: value for key, value in stated.items() if value is not None}
