"""Reports as JUnit XML, which CI systems show as test results."""

from collections import Counter
from collections.abc import Iterable
from xml.etree import ElementTree

from imgforge.model.report import Finding, Report
from imgforge.model.text import printable, printable_lines

_ELEMENTS = {"fail": "failure", "error": "error", "skip": "skipped", "waived": "skipped"}


def render(reports: Iterable[Report]) -> bytes:
    """One suite for each image. A warning passes, with its text as output; a waiver is a skip."""
    root = ElementTree.Element("testsuites", name="imgforge")
    for report in reports:
        counts = Counter(_ELEMENTS.get(finding.status) for finding in report.checks)
        suite = ElementTree.SubElement(
            root,
            "testsuite",
            name=printable(report.tag),
            tests=str(len(report.checks)),
            failures=str(counts["failure"]),
            errors=str(counts["error"]),
            skipped=str(counts["skipped"]),
        )
        properties = ElementTree.SubElement(suite, "properties")
        for name, value in (("image", report.image), ("cluster", report.cluster or "")):
            ElementTree.SubElement(properties, "property", name=name, value=printable(value))
        seen: Counter[str] = Counter()
        for finding in report.checks:
            name = printable(f"{finding.id}[{finding.subject}]" if finding.subject else finding.id)
            seen[name] += 1  # CI systems merge cases of one name
            name += f" ({seen[name]})" if seen[name] > 1 else ""
            case = ElementTree.SubElement(
                suite, "testcase", name=name, classname=suite.attrib["name"]
            )
            _describe(case, finding)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _describe(case: ElementTree.Element, finding: Finding) -> None:
    lines = [f"{finding.status.upper()} {finding.summary}", *finding.evidence]
    lines += [f"fix: {finding.fix}"] if finding.fix else []
    if kind := _ELEMENTS.get(finding.status):
        element = ElementTree.SubElement(case, kind, message=printable(finding.summary))
    else:
        element = ElementTree.SubElement(case, "system-out")
    element.text = printable_lines("\n".join(lines))
