"""Finds the node that slows or fails a collective, by halving."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import combinations

from imgforge.model.report import Finding, Status

SLOW = 0.7  # of the bandwidth of as many other nodes

Group = tuple[str, ...]


@dataclass(frozen=True)
class Trial:
    passed: bool
    rate: float  # GB/s; 0 if none was measured


def bisect(nodes: Sequence[str], measure: Callable[[Group], Trial], failed: bool) -> Finding:
    """`failed` is whether all of them together did. If not, a node may still be slow."""
    return _Search(tuple(nodes), measure, failed).run()


@dataclass
class _Search:
    nodes: Group
    measure: Callable[[Group], Trial]
    failed: bool
    sound: list[str] = field(default_factory=list)
    log: list[str] = field(default_factory=list)

    def run(self) -> Finding:
        if len(self.nodes) < 3:
            return self._of_two()
        suspects = self.nodes
        while len(suspects) > 1:
            if self.sound or len(suspects) > 3:
                suspects = self._halve(suspects)
            else:
                suspects = self._pair_up(suspects)
        if not self.sound:
            fix = "look at what all nodes share: the image, the profile and the switches"
            return self._finding("warn", "no one node is to blame: every group tried fails", fix)
        if suspects and len(self.sound) > 1:
            [suspect], (first, second) = suspects, self.sound[-2:]
            if self._bad((second, suspect), (second, first)) == [True, False]:
                return self._blame(suspect)
        if not self.failed:
            return self._finding("pass", "no node is slower than the others", "")
        fix = "look at the links between switches, or run again if the fault comes and goes"
        return self._finding("warn", "no one node is to blame: smaller groups do well", fix)

    def _halve(self, suspects: Group) -> Group:
        """The halves are of one size, so that they can be compared. An odd node waits."""
        size = len(suspects) // 2
        halves = suspects[:size], suspects[size : 2 * size]
        partner = tuple(self.sound[:1]) if size == 1 else ()  # one node alone uses no network
        bad = self._bad(*(partner + half for half in halves))
        self.sound += [
            n for half, is_bad in zip(halves, bad, strict=True) if not is_bad for n in half
        ]
        return halves[bad.index(True)] if any(bad) else suspects[2 * size :]

    def _pair_up(self, suspects: Group) -> Group:
        """Too few to halve, and no node is known to be sound: looks for a pair that is."""
        others = [node for node in self.nodes if node not in suspects]
        pairs = list(combinations([*suspects, *others][:4], 2))
        verdicts = zip(pairs, self._bad(*pairs), strict=True)
        self.sound += dict.fromkeys(node for pair, bad in verdicts if not bad for node in pair)
        return tuple(node for node in suspects if node not in self.sound) if self.sound else ()

    def _of_two(self) -> Finding:
        if self.failed and len(self.nodes) == 2:
            alone = [node for node in self.nodes if not self._try((node,)).passed]
            if len(alone) == 1 and not self._try((alone[0],)).passed:
                fix = f"run `imgforge doctor` on {alone[0]}"
                return self._finding("fail", f"{alone[0]} fails even by itself", fix, alone[0])
        return self._finding("skip", "it takes three nodes to tell which one is slow", "")

    def _blame(self, suspect: str) -> Finding:
        rest = self._try(tuple(node for node in self.nodes if node != suspect))
        others = "the others pass without it" if rest.passed else "the others still fail without it"
        fix = f"take {suspect} out, and run `imgforge doctor` and `imgforge cluster rdma` on it"
        fix += "" if rest.passed else "; then bisect the others"
        return self._finding("fail", f"{suspect} holds back its group; {others}", fix, suspect)

    def _bad(self, *groups: Group) -> list[bool]:
        trials = [self._try(group) for group in groups]
        best = max((trial.rate for trial in trials if trial.passed), default=0)
        return [not trial.passed or trial.rate < SLOW * best for trial in trials]

    def _try(self, group: Group) -> Trial:
        trial = self.measure(group)
        names = (
            ", ".join(group) if len(group) < 5 else f"{len(group)} nodes, {group[0]} to {group[-1]}"
        )
        self.log.append(f"{names}: {trial.rate:.3g} GB/s{'' if trial.passed else ', failed'}")
        return trial

    def _finding(self, status: Status, summary: str, fix: str, node: str = "") -> Finding:
        return Finding("fabric.bisect", status, summary, tuple(self.log), fix, node)
