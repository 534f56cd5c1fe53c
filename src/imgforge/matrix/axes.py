"""An entry's cells: the product of its axes, less `exclude`, plus `include`."""

import itertools
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from imgforge.matrix import values
from imgforge.matrix.entries import Entry
from imgforge.matrix.keys import PLATFORMS
from imgforge.matrix.nodes import Map, Node, Null, Text, as_list, as_map, as_text, is_blank
from imgforge.matrix.problems import Problems, suggest
from imgforge.model.errors import InputError

MAX_CELLS = 10_000

Cell = dict[str, str]  # by "axis", or by "axis.key" where the value is a map
Match = Mapping[str, Collection[str]]


@dataclass(frozen=True)
class Overlay:
    """An item of `when`."""

    match: Match
    body: Map


@dataclass(frozen=True)
class Expansion:
    cells: list[Cell]
    overlays: list[Overlay]


def matches(match: Match, cell: Mapping[str, str]) -> bool:
    return all(cell.get(name) in wanted for name, wanted in match.items())


def axis_names(entries: Collection[Entry]) -> set[str]:
    """Every axis that the file declares anywhere."""
    nodes = (
        node
        for entry in entries
        for key in ("matrix", "include")
        for node in as_list(entry.bodies[-1].get(key))
    )
    return {name for node in nodes if isinstance(node, Map) for name in node.values}


def expand(entry: Entry, declared: Collection[str], problems: Problems) -> Expansion:
    axes = _axes(entry)
    included = [_flatten("", as_map(node, "`include`")) for node, _ in _items(entry, "include")]
    count = math.prod(map(len, axes)) + len(included)
    if count > MAX_CELLS:
        raise too_many(entry)
    known: dict[str, set[str]] = {}
    for part in itertools.chain(*axes, included):
        for name, value in part.items():
            known.setdefault(name, set()).add(value)

    excluded, overlays = [], []
    for node, own in _items(entry, "exclude"):
        with problems.caught():
            excluded.append(_match(node, known, None if own else declared))
    known.setdefault("platform", set()).update(PLATFORMS[:2])
    for node, own in _items(entry, "when"):
        with problems.caught():
            body = as_map(node, "an item of `when`")
            match = body.required("match", "this item of `when`", "{AXIS: VALUE}")
            overlays.append(Overlay(_match(match, known, None if own else declared), body))

    product = itertools.product(*axes) if axes or not included else ()
    cells = [{name: value for part in parts for name, value in part.items()} for parts in product]
    cells = [cell for cell in cells if not any(matches(match, cell) for match in excluded)]
    cells += [cell for cell in included if cell not in cells]
    if not cells:
        raise InputError(
            f"`exclude` drops every cell of {entry.name!r}",
            fix="narrow it, or put a dot before the image's name to switch it off",
            place=entry.place,
        )
    return Expansion(cells, overlays)


def too_many(entry: Entry) -> InputError:
    return InputError(
        f"{entry.name!r} takes the matrix past {MAX_CELLS:,} cells",
        fix="shorten an axis, or list the cells that you want under `include`",
        place=entry.place,
    )


def _items(entry: Entry, key: str) -> list[tuple[Node, bool]]:
    """A list that adds up along `extends`, and whether each item is the entry's own."""
    items: list[tuple[Node, bool]] = []
    for body in entry.bodies:
        node = body.get(key)
        if isinstance(node, Null) and not node.blank:
            items.clear()
        items += [(item, body is entry.bodies[-1]) for item in as_list(node)]
    return items


def _axes(entry: Entry) -> list[list[Cell]]:
    axes: dict[str, list[Cell]] = {}
    for node, _ in _items(entry, "matrix"):
        for key, items in as_map(node, "`matrix`").pairs():
            name = _axis_name(key)
            if isinstance(items, Null) and not is_blank(items):
                axes.pop(name, None)
                continue
            axes[name] = [_flatten(name, item) for item in as_list(items)]
            if not axes[name]:
                raise InputError(
                    f"axis {name} has no values", fix="give it one, or remove it", place=key.place
                )
    return list(axes.values())


def _axis_name(key: Text) -> str:
    return values.matching(key, r"\w[\w-]*", "an axis's name", "use letters, digits, '_' and '-'")


def _flatten(name: str, node: Node) -> Cell:
    if not isinstance(node, Map):
        return {name: values.line(node)}
    cell: Cell = {}
    for key, item in node.pairs():
        cell |= _flatten(f"{name}.{_axis_name(key)}".lstrip("."), item)
    return cell


def _match(
    node: Node, known: Mapping[str, set[str]], shared: Collection[str] | None, prefix: str = ""
) -> Match:
    """A misspelt match is refused. An inherited one may be meant for any axis in `shared`."""
    match: dict[str, Collection[str]] = {}
    for key, item in as_map(node, "a match").pairs():
        name = prefix + key.value
        if isinstance(item, Map):
            match |= _match(item, known, shared, f"{name}.")
            continue
        if name not in known and name.partition(".")[0] not in (shared or ()):
            fix = suggest(name, known, "add it under `matrix`")
            raise InputError(f"there is no axis {name!r} to match", fix=fix, place=key.place)
        wanted = as_list(item) or (item,)
        for value in wanted:
            checked = shared is None or (name == "platform" and name not in shared)
            if as_text(value) not in known.get(name, ()) and checked:
                fix = suggest(as_text(value), known.get(name, ()))
                raise values.refuse(value, f"a value of {name}", fix, "so this can never match")
        match[name] = frozenset(map(as_text, wanted))
    return match
