"""How the image was built."""

from collections.abc import Iterator

from imgforge.checks.frame import check, verdict
from imgforge.model.expectation import Expectation
from imgforge.model.inventory import Inventory
from imgforge.model.report import Finding


@check(
    "build.network",
    looks_for="Steps of the matrix that asked for the network. It is silent when none did.",
    why="The lock does not cover what such a step downloads.",
)
def network(inventory: Inventory, expectation: Expectation) -> Iterator[Finding]:
    if expectation.networked_steps:
        yield verdict(
            "warn",
            "a rebuild may give a different image: steps ran with the network",
            *expectation.networked_steps,
            fix="move what they download into `pip`, `apt` or `files`",
        )
