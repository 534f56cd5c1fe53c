"""A stand-in for the MLNX_OFED 5.8-2.0.3.0 tarball for Ubuntu 22.04.

Its verbs and perftest packages are Debian 12's under OFED's version number, so the code is
rdma-core 44, not 43. `ofed-scripts`, `ucx` and `openmpi` are tiny, and OFED's other packages are
absent. The installer is a shell script with the vendor's flags and exit codes; it does not ask for
dpatch, which Debian 12 lacks.
"""

from tests.standins import containers, store

RECIPE = store.HERE / "recipes/ofed"


def tarball(debian):
    name = f"MLNX_OFED_LINUX-5.8-2.0.3.0-ubuntu22.04-{store.machine()}"

    def build():
        command = ["bash", "/standin/pack.sh", name]
        return containers.produce(debian, command, f"/{name}.tgz", {"standin": RECIPE}, "host")

    return store.kept_file("ofed", store.recipe_hash(debian, RECIPE), f"{name}.tgz", build)
