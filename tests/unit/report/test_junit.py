from xml.etree import ElementTree

from imgforge.model.report import Finding, Report
from imgforge.report import junit


def test_every_status_and_hostile_text():
    odd = "</failure> \x1b[2J\x00\uffff & more"
    statuses = ("pass", "warn", "fail", "fail", "error", "skip", "waived")
    findings = tuple(Finding("a.b", status, odd, (odd,), "mend it") for status in statuses)
    [suite] = ElementTree.fromstring(junit.render([Report("t", "sha256:1", None, findings)]))
    counts = {key: suite.get(key) for key in ("tests", "failures", "errors", "skipped")}
    assert counts == {"tests": "7", "failures": "2", "errors": "1", "skipped": "2"}
    assert len({case.get("name") for case in suite.iter("testcase")}) == 7
    assert suite.find("testcase/failure").text.endswith("</failure>  & more\nfix: mend it")
