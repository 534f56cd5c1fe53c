"""Every key that describes an image, and how its value is parsed."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from imgforge.matrix import packages, sources, values
from imgforge.matrix.edits import Edit, each, env_edits, map_edits, removal
from imgforge.matrix.limits import limit
from imgforge.matrix.nodes import Map, Node, Text, as_list, as_record, as_text
from imgforge.model.reference import TAG
from imgforge.model.spec import OwnFile, Smoke, Step, Waiver

MAX_TAG = 128 - len("-0123456789ab")  # a push also writes <tag>-<short fingerprint>
PLATFORMS = ("linux/amd64", "linux/arm64", "native")

Parser = Callable[[Node], object]
EditParser = Callable[[Node], Sequence[Edit[object]]]


def replaced_keys(root: Path) -> dict[str, Parser]:
    """The keys whose last value wins."""
    return {
        "tag": tag,
        "join": tag,
        "base": sources.base,
        "platform": platform,
        "cluster": values.line,
        "rdma": partial(sources.rdma, root=root),
        "nccl_plugin": partial(sources.plugin, root=root),
        "cublas": values.specifier,
        "resolve_before": values.date,
    }


def merged_keys(root: Path) -> dict[str, EditParser]:
    """The keys that merge entry by entry."""
    build, file = partial(sources.source_build, root=root), partial(_file, root=root)
    python = packages.python_name
    return {
        "apt": packages.apt_edits,
        "pip": packages.pip_edits,
        "overrides": packages.pip_edits,
        "provided": lambda n: map_edits(n, "`provided`", python, lambda _, item: python(item)),
        "source_builds": lambda n: map_edits(n, "`source_builds`", python, build),
        "limits": lambda n: map_edits(n, "`limits`", values.name, limit),
        "indexes": lambda n: map_edits(n, "`indexes`", values.name, sources.index),
        "env": env_edits,
        "labels": lambda n: map_edits(n, "`labels`", _label, lambda _, item: values.line(item)),
        "files": lambda n: map_edits(n, "`files`", values.image_path, file),
        "steps": lambda n: each(as_list(n), _step),
        "smoke": lambda n: map_edits(n, "`smoke`", values.name, _smoke),
        "workloads": lambda n: each(as_list(n), _workload),
        "waivers": lambda n: each(as_list(n), _waiver),
    }


def tag(node: Node) -> str:
    text = as_text(node)
    if len(text) > MAX_TAG:
        cause = f"it has {len(text)} characters, and a push adds 13 to reach at most 128"
        raise values.refuse(node, "a legal tag", f"shorten it to {MAX_TAG} characters", cause)
    if not TAG.fullmatch(text):
        fix = "use letters, digits, '_', '.' and '-', and begin with neither '.' nor '-'"
        raise values.refuse(node, "a legal tag", fix)
    return text


def platform(node: Node) -> str:
    return values.choice(node, "a supported platform", PLATFORMS)


def _label(node: Node) -> str:
    fix = "use letters, digits, '.', '_', '/' and '-', such as org.example.team"
    return values.matching(node, r"[A-Za-z0-9][\w./-]*", "a label's name", fix)


def _long_form(node: Node, what: str, keys: Sequence[str]) -> Map:
    """Plain text stands for the first of `keys`."""
    if isinstance(node, Text):
        return Map(node.place, {keys[0]: node}, {keys[0]: node.place})
    return as_record(node, what, keys)


def _mode(node: Node) -> int:
    fix = "write octal digits, such as 0755"
    return int(values.matching(node, r"(0o?)?[0-7]{3,4}", "a file mode", fix), 8)


def _file(target: str, node: Node, root: Path) -> OwnFile:
    record = _long_form(node, "a file", ("source", "mode"))
    source = values.existing_path(record.required("source", target, "PATH"), root)
    return OwnFile(source, target, record.optional("mode", _mode))


def _step(node: Node) -> Edit[Step]:
    record = _long_form(node, "a step (quote a command that holds ': ')", ("run", "network"))
    run = values.script(record.required("run", "the step", "COMMAND"))
    step = Step(run, bool(record.optional("network", values.boolean)))
    return Edit("", step, node.place)  # nameless: steps add up, and a command may repeat


def _smoke(name: str, node: Node) -> Smoke:
    record = _long_form(node, "a smoke test", ("run", "timeout"))
    run = values.script(record.required("run", f"smoke test {name}", "COMMAND"))
    return Smoke(name, run, record.optional("timeout", values.seconds) or Smoke.timeout)


def _workload(node: Node) -> Edit[str]:
    removed = removal(node)
    name = values.name(removed or node)
    return Edit(name, None if removed else name, node.place)


def _waiver(node: Node) -> Edit[Waiver]:
    record = as_record(node, "a waiver", ("check", "subject", "reason"))
    check = values.matching(
        record.required("check", "the waiver", "nccl.plugin"),
        r"[\w.*?\[\]!-]+",
        "a check's id",
        "write an id from the report, such as nccl.plugin, or a glob such as cublas.*",
    )
    stated = record.required("reason", "the waiver", "why this failure is acceptable")
    reason = values.line(Text(stated.place, " ".join(as_text(stated).split())))
    if not reason:
        raise values.refuse(stated, "a reason", "say why this failure is acceptable")
    subject = record.optional("subject", values.line)
    return Edit(f"{check} {subject or ''}", Waiver(check, reason, subject), node.place)


IMAGE_KEYS = (*replaced_keys(Path()), *merged_keys(Path()))
