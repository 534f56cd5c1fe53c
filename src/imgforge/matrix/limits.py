"""The key `limits`: a user's own rules about packages, and known ones switched off."""

from imgforge.matrix import packages, values
from imgforge.matrix.nodes import Node, Text, as_record
from imgforge.matrix.problems import suggest
from imgforge.model.errors import InputError
from imgforge.model.limits import Limit, known_limits


def limit(id: str, node: Node) -> Limit | str:
    """The limit or, for `off`, its id."""
    if isinstance(node, Text):
        values.matching(node, r"(?i)off|false|no", "a limit", "write `off`, or package and needs")
        known = [limit.id for limit in known_limits()]
        if id not in known:
            fix = suggest(id, known, "to drop a limit that is inherited, write null")
            raise InputError(f"there is no known limit {id!r}", fix=fix, place=node.place)
        return id
    what = f"limit {id}"
    record = as_record(node, what, ("package", "versions", "needs", "apt", "reason"))
    return Limit(
        id,
        package=packages.python_name(record.required("package", what, "deepspeed")),
        versions=record.optional("versions", values.specifier) or "",
        reason=values.line(record.required("reason", what, "what goes wrong otherwise")),
        needs=packages.pip_list(record.get("needs")),
        apt=packages.apt_list(record.get("apt")),
    )
