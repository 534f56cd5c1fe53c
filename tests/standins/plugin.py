"""A stand-in for a vendor's NCCL net plugin, packaged as nccl-rdma-sharp-plugins 1.4.

The vendor's install path and exported versions are unknown, so both are parameters. The package
adds no ld.so.conf entry and does not run ldconfig. The plugin loads but moves no data.
"""

from tests.standins import containers, store

RECIPE = store.HERE / "recipes/plugin"
DIRECTORY = "/usr/local/nccl_rdma_sharp_plugins/lib"


def package(debian, versions=(5, 6, 7, 8), directory=DIRECTORY):
    """A .deb whose `directory`/libnccl-net.so exports ncclNetPlugin_vN for each N in `versions`."""
    exports = " ".join(f"EXPORT({version})" for version in versions)
    name = f"nccl-rdma-sharp-plugins_1.4_{store.architecture()}.deb"

    def build():
        command = ["bash", "/standin/pack.sh", exports, str(directory)]
        return containers.produce(debian, command, "/plugin.deb", {"standin": RECIPE})

    variant = store.recipe_hash(exports, str(directory))
    return store.kept_file("plugin", store.recipe_hash(debian, RECIPE), f"{variant}/{name}", build)
