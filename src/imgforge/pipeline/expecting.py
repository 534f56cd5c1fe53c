"""What a spec and its lock promise about an image."""

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from imgforge.model.expectation import Expectation
from imgforge.model.limits import limits_for
from imgforge.model.lock import Lock
from imgforge.model.spec import ImageSpec
from imgforge.render.quoting import own_value


def has_network(spec: ImageSpec) -> bool:
    """Docker 20.10 gives the network to a whole build or to none of it."""
    return any(step.network for step in spec.steps)


def expectation(spec: ImageSpec, lock: Lock) -> Expectation:
    pins = lock.pins()
    provided = lock.python.provided
    named = {build.name for build in spec.source_builds}
    for requirement in map(Requirement, spec.pip):
        name: str = canonicalize_name(requirement.name)
        if name in pins or not requirement.marker:  # with a marker, the lock knows if it applies
            named.add(provided.get(name, name))
    return Expectation(
        tag=spec.tag,
        cluster=spec.cluster,
        known_base=True,
        base_layers=lock.base.layers,
        base_steps=lock.base.steps,
        env={name: text for name, text in spec.env.items() if not own_value(name).search(text)},
        cublas=spec.cublas,
        rdma=spec.rdma.source != "base",
        nccl_plugin=spec.nccl_plugin is not None,
        plugin_files=lock.apt.plugin_files,
        pins=pins,
        imports=tuple(sorted(named)),
        overrides=tuple(lock.python.overrides),
        limits=limits_for(spec.limits, spec.limits_off),
        provided=provided,
        kept=lock.python.kept,
        workloads=spec.workloads,
        smoke=spec.smoke,
        waivers=spec.waivers,
        networked_steps=tuple(step.run for step in spec.steps) if has_network(spec) else (),
    )
