"""What matters once the image leaves this machine."""

from collections.abc import Iterator

from imgforge.checks.frame import check, verdict
from imgforge.checks.tags import claims
from imgforge.model.expectation import Expectation
from imgforge.model.inventory import Inventory
from imgforge.model.report import Finding

MOST_LAYERS = 125
MANY_LAYERS = 110


@check(
    "ship.secrets",
    looks_for="Private keys, tokens and passwords, also in base64: in each layer, the history, "
    "ENV and labels. Files over 1 MiB, binaries, and the code and tests of installed packages are "
    "left out. What came with a package or with the base is a warning.",
    why="Whoever can pull the image can read them. Deleting a file in a later step leaves it in "
    "the earlier layer, and build arguments are recorded in the history.",
    needs=("host.layers",),
)
def secrets(inventory: Inventory, expectation: Expectation) -> Iterator[Finding]:
    facts = inventory["host.layers"]
    own: dict[str, list[str]] = {}
    inherited = []
    for number, layer in enumerate(facts["layers"], 1):
        for path, kind, packaged in layer["secrets"]:
            line = f"layer {number}: {path} holds {kind}"
            if packaged or number <= expectation.base_layers:
                inherited.append(line)
            else:
                own.setdefault(path, []).append(line)
    for place, kind, from_base in facts["settings"]:
        (inherited if from_base else own.setdefault(place, [])).append(f"{place} holds {kind}")
    for subject, evidence in own.items():
        yield verdict(
            "fail",
            "anyone who can pull the image can read a credential",
            *evidence,
            fix="revoke it, and build again so that it enters no layer, ENV or build argument",
            subject=subject,
        )
    if inherited:
        yield verdict(
            "warn",
            "what came with a package or the base looks like a credential",
            *inherited,
            fix="make sure that nothing trusts them",
        )
    if not own and not inherited:
        yield verdict("pass", f"no credential in {len(facts['layers'])} layers or the history")


@check(
    "ship.layers",
    looks_for=f"More than {MOST_LAYERS} layers, the base's included; over {MANY_LAYERS} is a "
    "warning. Also zstd layers, where the engine keeps them compressed.",
    why="Docker cannot unpack a deeper image, and enroot and old runtimes cannot read zstd.",
    needs=("host.layers",),
)
def layers(inventory: Inventory, expectation: Expectation) -> Iterator[Finding]:
    found = inventory["host.layers"]["layers"]
    count = f"it has {len(found)} layers, and Docker takes {MOST_LAYERS}"
    fix = "join steps, or flatten the base"
    if len(found) > MOST_LAYERS:
        yield verdict("fail", "a node's engine would refuse to unpack the image", count, fix=fix)
    elif len(found) > MANY_LAYERS:
        yield verdict("warn", "little room is left to build on this image", count, fix=fix)
    else:
        yield verdict("pass", f"{len(found)} layers")
    if zstd := sum(layer["zstd"] for layer in found):
        yield verdict(
            "warn",
            "enroot and old runtimes may not unpack the image",
            f"{zstd} layers are compressed with zstd",
            fix="push it with gzip",
            subject="zstd",
        )


@check(
    "ship.owners",
    looks_for="Files in any layer whose user or group id is above 65535.",
    why="Rootless engines map only that many ids, and fail to unpack the layer. Such owners "
    "usually come from a tarball that was unpacked as root.",
    needs=("host.layers",),
)
def owners(inventory: Inventory, expectation: Expectation) -> Iterator[Finding]:
    found = [
        (number, f"layer {number}: {path} belongs to id {owner}")
        for number, layer in enumerate(inventory["host.layers"]["layers"], 1)
        for owner, path in layer["owners"]
    ]
    if not found:
        yield verdict("pass", "every owner fits a rootless engine")
        return
    yield verdict(
        "fail" if found[-1][0] > expectation.base_layers else "warn",
        "a rootless engine would fail to unpack the image",
        *(line for _, line in found),
        fix="unpack with `tar --no-same-owner`; a later chown does not mend the earlier layer",
    )


@check(
    "ship.tag",
    looks_for="Versions in the tag, such as cuda12.4, cu124, torch2.3, nccl2.20, ofed5.8, py310, "
    "ubuntu22.04 or that of any installed package, against what the image holds.",
    why="People choose images by their tags. One that was copied from an older recipe sends jobs "
    "to the wrong CUDA or torch.",
    needs=("versions", "packages"),
)
def tag(inventory: Inventory, expectation: Expectation) -> Iterator[Finding]:
    packages = inventory["packages"]["versions"]
    held = {**{name: [version] for name, version in packages.items()}, **inventory["versions"]}
    name = expectation.tag
    named = [] if ":" in name or "/" in name else list(claims(name, packages))
    wrong = [c for c in named if not any(map(c.met_by, held.get(c.name, ())))]
    for claim in wrong:
        actual = " and ".join(dict.fromkeys(held.get(claim.name, ())))
        yield verdict(
            "fail",
            f"whoever picks the image for {claim.text} would get something else",
            f"the tag is {name}",
            f"the image holds {claim.name} {actual}" if actual else f"no {claim.name} was found",
            fix="correct the tag, or install what it names",
            subject=claim.name,
        )
    if not named:
        yield verdict("skip", "the tag names no version")
    elif not wrong:
        yield verdict("pass", f"the image holds {', '.join(claim.text for claim in named)}")
