"""A small layer on a large base."""

from benchmarks.speed import bases, table
from benchmarks.speed.rig import write_matrix
from benchmarks.speed.table import figure, note, size


def large(rig, extra):
    """A small layer on a large stand-in base: the push"""
    base = rig.base("large", extra)
    upstream = rig.upstream.layers("large", "1")
    note(f"the base has {size(rig.inspect(base)['Size'])}, and the layer {size(5e6)}")
    cases = {
        "to the base's own registry": (rig.upstream, rig.upstream),
        "to an empty registry": (rig.registry("large-imgforge"), rig.registry("large-baseline")),
    }
    project, plain = rig.place("large"), rig.place("large-plain")
    for case, (ours, theirs) in cases.items():
        for folder in (project, plain):  # new each time, so that nothing is remembered
            (folder / "data").write_bytes(bases.filler(5_000_000))
        image = {"base": base, "platform": "native", "files": {"/opt/data": "data"}}
        write_matrix(project, {"top": image}, repository=f"{ours.address}/ours")
        (plain / "Dockerfile").write_text(f"FROM {base}\nCOPY data /opt/data\n")
        name = f"{theirs.address}/theirs:top"
        build = rig.imgforge(project, "build")
        their_build = rig.buildx(plain, "build", f"--tag={name}", ".")

        ours.uploads()
        push, our_bytes = rig.imgforge(project, "push"), ours.uploaded()
        their_push, their_bytes = rig.docker("push", name), theirs.uploaded()
        note(f"{case}:")
        values = f"imgforge {size(our_bytes)}, baseline {size(their_bytes)}"
        figure("uploaded", values, f"{our_bytes / their_bytes:.3f}x")
        kept, their_kept = (
            len(set(upstream) & set(registry.layers(repository, "top")))
            for registry, repository in ((ours, "ours"), (theirs, "theirs"))
        )
        values = f"imgforge {kept} of {len(upstream)}, baseline {their_kept}"
        figure("base digests kept", values, "", "all", kept == len(upstream))
        table.times(push, their_push, 1)
        table.faster("the build before", build.seconds, their_build.seconds)
        table.profile(build)
