"""Reads the loss of each step from a log of the demos, Megatron-LM, transformers or NeMo."""

import math
import re

NUMBER = r"([-+]?(?:nan|inf|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?))"
DEMO = re.compile(rf"\bstep (\d+)\s+loss {NUMBER}\s", re.I)
MEGATRON = re.compile(r"\biteration\s+(\d+)/\s*\d+ \|(.*)number of nan iterations:\s*(\d+)")
TRAINER = re.compile(rf"\{{'loss': '?{NUMBER}([^}}\n]*)\}}", re.I)
PROGRESS_BAR = re.compile(r"\| *(\d+)/\d+ \[")


def losses(text):
    """{step: loss}. A step that was repeated after a restart counts as it last ran."""
    lines = text.splitlines()
    for reader in (_megatron, _nemo, _demo):
        found = dict(filter(None, map(reader, lines)))
        if found:
            return found
    return _trainer(text)


def _field(name, text):
    found = re.search(rf"\b{name}'?[:=] *'?{NUMBER}", text, re.I)
    return found and found[1]


def _demo(line):
    found = DEMO.search(line)
    return found and (int(found[1]), float(found[2]))


def _megatron(line):
    """It leaves out a loss that is NaN, and that of a step which the loss scaler skipped."""
    found = MEGATRON.search(line)
    if not found:
        return None
    loss, skipped = _field("lm loss", found[2]), _field("skipped iterations", found[2])
    if int(found[3]) or (not loss and skipped == "0"):
        return int(found[1]), math.nan
    return loss and (int(found[1]), float(loss))


def _nemo(line):
    """It counts from 0. Its bar rounds some steps (1e+3 is 1000 to 1004), so those are left out."""
    step, loss = _field("global_step", line), _field("reduced_train_loss", line)
    if not (step and loss) or ("e" in step and math.isfinite(float(loss))):
        return None
    return int(float(step)) + 1, float(loss)


def _trainer(text):
    """Trainer's lines have no step, but it draws its progress bar again after each."""
    entries = list(TRAINER.finditer(text))
    ends = [entry.start() for entry in entries[1:]] + [len(text)]
    bars = [PROGRESS_BAR.search(text, entry.end(), end) for entry, end in zip(entries, ends)]
    values = [_trainer_loss(entry) for entry in entries]
    if len(bars) > 1 and not bars[-1]:  # the log of a running job may end at any place
        bars.pop()
    if not all(bars):
        return Unnumbered(enumerate(values, 1))
    return {int(bar[1]): value for bar, value in zip(bars, values)}


def _trainer_loss(entry):
    """By default it logs a run of NaN losses as 0, and only the gradient shows the truth."""
    loss, gradient = float(entry[1]), float(_field("grad_norm", entry[2]) or 0)
    return math.nan if loss == 0 and not math.isfinite(gradient) else loss


class Unnumbered(dict):
    """Losses by their place in a log that does not give their steps."""
