"""Several images in one run: all are verified, then all are uploaded, and then the tags move."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from imgforge.model.errors import ImageError, ImgforgeError
from imgforge.model.outcome import Outcome
from imgforge.model.spec import ImageSpec
from imgforge.pipeline.lineage import with_parents
from imgforge.pipeline.runner import Policy, Runner

if TYPE_CHECKING:
    from imgforge.pipeline.publishing import Publisher


@dataclass
class Batch:
    """An error about one image becomes its outcome. The first decides the exit code."""

    runner: Runner
    specs: Sequence[ImageSpec]
    keep_going: bool = False
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    exit_code: int = 0

    def build(self, policy: Policy, publisher: "Publisher | None") -> Iterator[Outcome]:
        def step(spec: ImageSpec) -> Outcome:
            if spec.base.kind == "image" and not self.outcomes[spec.base.name].passed:
                raise ImageError(f"{spec.tag} was not built: its base, {spec.base.name}, failed")
            if publisher:
                return publisher.obtain(spec, policy)
            return Outcome(spec.tag, self.runner.build(spec, policy))

        for spec in with_parents(self.runner.project.matrix, self.specs):
            if not self._stopped:
                yield self._attempt(spec, step)

    def publish(self, publisher: "Publisher", *, move: bool = True) -> list[Outcome]:
        """Returns those that can now be pinned. An image with no outcome yet meets the gate."""
        for spec in self.specs:
            failed = spec.tag in self.outcomes and not self.outcomes[spec.tag].passed
            if not (self._stopped or failed or publisher.is_staged(spec)):
                self._attempt(spec, publisher.stage)
        ready = [] if self._stopped else [s for s in self.specs if publisher.is_staged(s)]
        if not ready:
            self.runner.session.progress.say("no tag was moved")
        elif move:
            publisher.move(ready)
        return [self.outcomes[spec.tag] for spec in ready]

    @property
    def _stopped(self) -> bool:
        return bool(self.exit_code) and not self.keep_going

    def _attempt(self, spec: ImageSpec, step: Callable[[ImageSpec], Outcome]) -> Outcome:
        try:
            outcome = step(spec)
            code = 0 if outcome.passed else ImageError.exit_code
        except ImgforgeError as error:
            self.runner.session.progress.say(str(error))
            outcome = replace(self.outcomes.get(spec.tag, Outcome(spec.tag)), error=str(error))
            code = error.exit_code
        self.outcomes[spec.tag] = outcome
        self.exit_code = self.exit_code or code
        return outcome
