"""The key `limits`: a user's own rules about packages, and known ones switched off."""

from imgforge.matrix import packages, values
from imgforge.matrix.nodes import Node, Text
from imgforge.matrix.problems import suggest
from imgforge.matrix.records import reading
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
    keys = ("package", "versions", "needs", "apt", "reason")
    with reading(node, f"limit {id}", keys) as record:
        return Limit(
            id,
            package=record.needed("package", "deepspeed", packages.python_name),
            versions=record.optional("versions", values.specifier) or "",
            reason=record.needed("reason", "what goes wrong otherwise", values.line),
            needs=record.optional("needs", packages.pip_list) or (),
            apt=record.optional("apt", packages.apt_list) or (),
        )
