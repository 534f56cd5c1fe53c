"""Prints the rows. The verdict on a time leaves out the smoke tests, and counts the checks."""

SMOKE, CHECKS = "smoke tests", "verify"


def size(count):
    return f"{count / 1e6:,.{1 if count >= 1e7 else 3}f} MB"


def seconds(count):
    return f"{count:.{1 if count >= 10 else 3}f} s"


def note(text):
    print(f"    {text}", flush=True)


def figure(label, values, ratio, target="", met=None):
    verdict = "" if met is None else f"target {target}: {'MET' if met else 'NOT MET'}"
    note(f"{label:20}{values:44} {ratio:15} {verdict}".rstrip())


def faster(label, ours, theirs, target=None, peer="baseline"):
    values = f"imgforge {seconds(ours)}, {peer} {seconds(theirs)}"
    met = None if target is None else theirs / ours >= target
    figure(label, values, f"{theirs / ours:.2f}x as fast", f">= {target}x", met)


def times(ours, theirs, target):
    faster("time", ours.without(SMOKE), theirs.seconds, target)
    if CHECKS in ours.stages:
        faster("without the checks", ours.without(SMOKE, CHECKS), theirs.seconds)
    profile(ours)


def profile(run):
    for label, stage in (("checks", CHECKS), ("smoke tests", SMOKE)):
        if stage in run.stages:
            note(f"{label:20}{seconds(run.stages[stage])}")
    parts = {**run.stages, "other": max(0, run.without(*run.stages))}
    note(f"{'profile':20}" + ", ".join(f"{name} {seconds(each)}" for name, each in parts.items()))
    note(f"{'CPU, with the engine':20} {seconds(run.busy)} in {seconds(run.seconds)}")
