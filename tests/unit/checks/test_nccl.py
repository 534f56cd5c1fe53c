import pytest

from imgforge.model.spec import Cluster

PLUGIN = "/opt/plugin/lib/libnccl-net.so"
ABSENT = {"value": None}


def nccl(env=None, plugin=ABSENT, files=(), loaded=True):
    library = {"path": "/lib/libnccl.so.2", "version": [2, 20, 5]}
    return {
        "nccl": {
            "library": {"value": library if loaded else None},
            "accepts": [5, 6, 7, 8],
            "settings": {k: {"value": v, "source": "ENV"} for k, v in (env or {}).items()},
            "plugins": [{"name": "libnccl-net.so", **plugin}],
            "plugin_files": list(files),
        }
    }


def exporting(*versions):
    return {"value": {"path": PLUGIN, "exports": list(versions)}}


def raising(detail):
    return {"problem": "raised", "detail": detail, "output": ""}


@pytest.mark.parametrize(
    ("loaded", "gpu", "status"),
    [(True, "h20", "pass"), (False, "h20", "fail"), (False, None, "skip")],
)
def test_nccl_is_required_where_the_cluster_names_a_gpu(run_check, loaded, gpu, status):
    (finding,) = run_check("nccl.library", nccl(loaded=loaded), cluster=Cluster("c", gpu=gpu))
    assert finding.status == status


@pytest.mark.parametrize(
    ("facts", "installed", "status"),
    [
        (nccl(plugin=exporting(4, 6), files=[PLUGIN]), True, "pass"),
        (nccl(plugin=exporting(4)), True, "fail"),
        (nccl(plugin=exporting(4)), False, "warn"),
        (nccl(plugin=exporting(8), files=["/usr/lib/libnccl-net.so"]), True, "fail"),
        (nccl(plugin=exporting(8), loaded=False), True, "fail"),
        (nccl(plugin=raising("undefined symbol: x")), True, "fail"),
        (nccl(plugin=raising("libcuda.so.1: cannot open shared object file")), True, "skip"),
        (nccl(), True, "fail"),
        (nccl(), False, "skip"),
        (nccl({"NCCL_NET_PLUGIN": "ofi"}), False, "fail"),
    ],
)
def test_plugin(run_check, facts, installed, status):
    (finding,) = run_check("nccl.plugin", facts, nccl_plugin=installed)
    assert finding.status == status


@pytest.mark.parametrize(
    ("name", "seen", "own", "cluster", "status"),
    [
        ("NCCL_IB_TC", "160", "160", "160", "pass"),
        ("NCCL_IB_TC", "0xa0", None, "160", "pass"),
        ("NCCL_IB_TC", "0160", None, "160", "fail"),
        ("NCCL_IB_TC", "96", "96", "160", "warn"),
        ("NCCL_IB_TC", "96", "160", "160", "fail"),
        ("NCCL_IB_TC", "256", None, None, "fail"),
        ("NCCL_IB_TC", None, None, "160", "fail"),
        ("NCCL_IB_TIMEOUT", "abc", "abc", "22", "fail"),
        ("NCCL_NET_GDR_LEVEL", "pxb", "pxb", None, "fail"),
        ("NCCL_NET_GDR_LEVEL", "PXB", "PXB", None, "pass"),
        ("NCCL_SOCKET_IFNAME", '"eth0"', None, None, "fail"),
        ("NCCL_IB_HCA", "^=mlx5_0:1,mlx5_1", None, None, "pass"),
        ("PATH", "/entry:/mine:/bin", "/mine:$PATH", None, "pass"),
        ("PATH", "/bin", "/mine:$PATH", None, "fail"),
    ],
)
def test_variables(run_check, name, seen, own, cluster, status):
    def env(value):
        return {name: value} if value else {}

    profile = Cluster("c", env=env(cluster))
    (finding,) = run_check("nccl.env", nccl(env(seen)), env=env(own), cluster=profile)
    assert finding.status == status
