"""The NCCL library and its network plugin."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from imgforge.checks.frame import check, verdict
from imgforge.checks.results import (
    broken_torch,
    explain,
    needs_driver,
    severity,
    user_of_libraries,
)
from imgforge.model.expectation import Expectation
from imgforge.model.inventory import Inventory
from imgforge.model.report import Finding, Status

_IGNORED = "NCCL would ignore the network plugin and fall back without an error"


@check(
    "nccl.library",
    looks_for="The libnccl that torch maps, and the version it reports. It is required when the "
    "cluster names a GPU.",
    why="A CPU build of torch installs and imports like any other, and NCCL_VERSION can be stale.",
    needs=("nccl", "torch"),
)
def library(inventory: Inventory, expectation: Expectation) -> Iterator[Finding]:
    result, user = inventory["nccl"]["library"], user_of_libraries(inventory)
    lost = "no job could use more than one GPU"
    fix = "install a CUDA build of torch, with the NCCL that it asks for"
    if broken := broken_torch(inventory, "NCCL"):
        yield broken
    elif "problem" in result:
        yield verdict(severity(result), f"{lost}: NCCL does not load", *explain(result), fix=fix)
    elif found := result["value"]:
        yield verdict("pass", f"{user} loads NCCL {_dotted(found['version'])}", found["path"])
    elif expectation.cluster and expectation.cluster.gpu:
        cause = f"{user} loads no libnccl, and the cluster has {expectation.cluster.gpu} GPUs"
        yield verdict("fail", lost, cause, fix=fix)
    else:
        yield verdict("skip", f"{user} loads no NCCL, and the cluster names no GPU")


@check(
    "nccl.plugin",
    looks_for="That the network plugin is found under the name NCCL uses, loads with every symbol "
    "resolved, exports a version that the loaded NCCL names, and is the one the matrix installs.",
    why="NCCL passes over a missing, broken or outdated plugin, and the job is only slower.",
    needs=("nccl", "torch"),
    asks=lambda expectation: {"plugin_files": expectation.plugin_files},
)
def plugin(inventory: Inventory, expectation: Expectation) -> Iterator[Finding]:
    facts = inventory["nccl"]
    setting = facts["settings"].get("NCCL_NET_PLUGIN", {}).get("value", "")
    required = expectation.nccl_plugin or setting.lower() not in ("", "none")
    status: Status = "fail" if required else "warn"
    attempts = facts["plugins"]
    loaded = [attempt["value"] for attempt in attempts if attempt.get("value")]
    failed = [attempt for attempt in attempts if "problem" in attempt]
    if loaded:
        usable = [each for each in loaded if set(each["exports"]) & set(facts["accepts"])]
        yield _judge_loaded((usable or loaded)[0], facts, status)
    elif failed and needs_driver(failed[0]):
        yield verdict("skip", "the plugin loads only with the host's driver", *explain(failed[0]))
    elif failed:
        raised = failed[0]["problem"] == "raised"
        yield verdict(
            status if raised else severity(failed[0]),
            _IGNORED if raised else "a job would stop when NCCL opens the network plugin",
            f"{failed[0]['name']} does not load",
            *explain(failed[0]),
            fix="install the libraries that the plugin needs, or a build made for this image",
            subject=failed[0]["name"],
        )
    elif required:
        names = " or ".join(attempt["name"] for attempt in attempts)
        yield verdict(
            "fail",
            _IGNORED,
            f"the loader finds no {names}" if names else f"NCCL_NET_PLUGIN={setting} turns it off",
            *(f"the plugin's package holds {file}" for file in expectation.plugin_files),
            fix="list the plugin's folder in /etc/ld.so.conf.d and run ldconfig, and leave "
            "NCCL_NET_PLUGIN unset or make it match the file's name",
        )
    else:
        yield verdict("skip", "no network plugin is in use or asked for")


def _judge_loaded(found: Mapping[str, Any], facts: Mapping[str, Any], status: Status) -> Finding:
    path, nccl = found["path"], facts["library"].get("value")
    if facts["plugin_files"] and path not in facts["plugin_files"]:
        return verdict(
            "fail",
            "NCCL would load another plugin than the one the matrix installs",
            f"the loader finds {path} first",
            *(f"the plugin's package holds {file}" for file in facts["plugin_files"]),
            fix="take the other plugin's folder out of /etc/ld.so.conf.d and LD_LIBRARY_PATH",
            subject=path,
        )
    if not nccl:
        cause = f"{path} is installed, but no libnccl is loaded"
        fix = "install a CUDA build of torch that imports"
        return verdict(status, "nothing would use the plugin", cause, fix=fix, subject=path)
    exports = f"ncclNetPlugin_{_span(found['exports'])}" if found["exports"] else "no ncclNetPlugin"
    seen = (
        f"{path} exports {exports}; "
        f"the loaded NCCL {_dotted(nccl['version'])} accepts {_span(facts['accepts'])}"
    )
    if shared := set(found["exports"]) & set(facts["accepts"]):
        return verdict("pass", f"NCCL accepts the network plugin as v{max(shared)}", seen)
    fix = f"install a build of the plugin made for NCCL {_dotted(nccl['version'][:2])}"
    return verdict(status, _IGNORED, seen, fix=fix, subject=path)


def _dotted(version: Iterable[int]) -> str:
    return ".".join(map(str, version))


def _span(versions: list[int]) -> str:
    if len(versions) > 2 and versions[-1] - versions[0] == len(versions) - 1:
        return f"v{versions[0]} to v{versions[-1]}"
    return ", ".join(f"v{version}" for version in versions) or "none"
