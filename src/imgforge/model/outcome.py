"""What a run did with one image."""

from dataclasses import dataclass

from imgforge.model.report import Report


@dataclass(frozen=True)
class Outcome:
    """With no report, `error` says what stopped it."""

    tag: str
    report: Report | None = None
    error: str = ""
    pushed: str = ""  # repository@sha256:…
    reused: bool = False  # the registry held it, verified, so nothing was built or run

    @property
    def passed(self) -> bool:
        return self.report is not None and self.report.passed and not self.error
