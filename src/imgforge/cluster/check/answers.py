"""What a node's doctor may say. The bounds keep one node from drowning the others' report."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field

from imgforge.model.report import Finding
from imgforge.model.text import printable

MOST_CHARACTERS, MOST_LINES, MOST_FINDINGS, MOST_TRAITS = 500, 20, 300, 32


def _line(text: str) -> str:
    return printable(text[:MOST_CHARACTERS]) + ("..." if text[MOST_CHARACTERS:] else "")


def _own(check: str) -> str:
    if check == "node.reach" or check.startswith("same."):
        raise ValueError("that verdict is not a node's to give")
    return check


Line = Annotated[str, AfterValidator(_line)]
Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_.-]{0,39}$")]


class _Said(BaseModel):
    id: Annotated[Name, AfterValidator(_own)]
    status: Literal["pass", "warn", "fail", "skip", "error"]  # a node cannot waive its own fault
    summary: Line
    evidence: list[Line] = []
    fix: Line = ""


class Answer(BaseModel):
    findings: list[_Said] = Field(min_length=1, max_length=MOST_FINDINGS)
    traits: dict[Name, Line] = Field(max_length=MOST_TRAITS)

    def findings_about(self, node: str) -> list[Finding]:
        """The subject is ours to set, so that no node speaks for another."""
        return [
            Finding(f.id, f.status, f.summary, tuple(f.evidence[:MOST_LINES]), f.fix, node)
            for f in self.findings
        ]
