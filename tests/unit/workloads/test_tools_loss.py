import math
import runpy

import pytest

from tests.project import ROOT

losses = runpy.run_path(str(ROOT / "workloads/tools/training_logs.py"))["losses"]


def demo(step, loss):
    return f"step {step}  loss {loss:.6f}  812.5 tokens/s\n"


def megatron(step, loss, skipped=0, nans=0):
    shown = f" lm loss: {loss:.6E} |" if loss > 0 else ""
    return (
        f" [2024-09-02 10:00:00] iteration {step:8d}/    2000 | consumed samples:          640 |"
        f" learning rate: 3.000000E-05 | global batch size:    64 |{shown} loss scale: 1.0 |"
        f" number of skipped iterations: {skipped:3d} | number of nan iterations: {nans:3d} |\n"
        f" validation loss at iteration {step} | lm loss value: 9.000000E+00 |\n"
    )


def trainer(step, loss, gradient=1.5, quote=""):
    before, after = (f"\r  2%|▏   | {n}/500 [00:05<04:00,  2.00it/s]" for n in (step - 1, step))
    entry = f"'loss': {quote}{loss}{quote}, 'grad_norm': {quote}{gradient}{quote}"
    return f"{before}\r     \r{{{entry}}}\n{after}{{'eval_loss': 9.0}}\n"


def quoting_trainer(step, loss):
    return trainer(step, loss, quote="'")


def nemo_bar(step, loss):
    return f"\rEpoch 0: 3/50 [00:09<02:00, reduced_train_loss={loss}, global_step={step - 1}.0]"


def nemo_lines(step, loss):
    return (
        f"Training epoch 0, iteration 3/99 | global_step: {step - 1} | reduced_train_loss: {loss}\n"
    )


FORMATS = [demo, megatron, trainer, quoting_trainer, nemo_bar, nemo_lines]


@pytest.mark.parametrize("line", FORMATS)
def test_a_restarted_run_in_each_format(line):
    text = line(10, 2.5) + line(20, 7.0) + "resuming after step 10\n" + line(20, 1e-05)
    assert losses(text) == {10: 2.5, 20: 1e-05}


@pytest.mark.parametrize(
    "text",
    [
        *(line(10, math.nan) for line in FORMATS),
        megatron(10, 2.0, skipped=1, nans=1),
        trainer(10, 0.0, gradient=math.nan),
    ],
)
def test_nan_is_seen_however_it_is_logged(text):
    assert math.isnan(losses(text)[10])


def test_steps_without_a_sure_loss_are_left_out():
    assert losses(megatron(1, 0, skipped=1) + megatron(2, 3.0)) == {2: 3.0}
    assert losses(nemo_bar(1000, 2.0) + "\rreduced_train_loss=1.0, global_step=1e+3]") == {1000: 2}


@pytest.fixture
def compare(workspace, tmp_path):
    def run(fp8, *options, expect):
        (tmp_path / "fp8.log").write_text(fp8, encoding="utf-16")
        (tmp_path / "bf16.log").write_text(megatron(10, 3) + megatron(20, 2) + megatron(30, 1))
        arguments = ("fp8.log", "bf16.log", "--no-plot", *options)
        done = workspace.run("tools/compare_loss.py", *arguments, cwd=tmp_path, expect=expect)
        return done.stdout + done.stderr

    return run


def test_the_mean_is_over_common_steps_and_signs_do_not_cancel(compare):
    log = demo(5, 9.0) + demo(20, 2.004) + demo(30, 0.992)
    assert "mean absolute difference 0.006000 over 2 common steps" in compare(log, expect=0)
    assert "above the tolerance" in compare(log, "--tolerance=0.005", expect=1)


@pytest.mark.parametrize(
    ("log", "said"),
    [
        (demo(10, 3) + demo(15, math.nan), "fp8.log has a loss of nan at step 15"),
        (demo(10, math.inf), "a loss of inf"),
        (demo(11, 3), "no step in common"),
        ("Traceback\n", "fp8.log has no loss line"),
    ],
)
def test_what_cannot_be_compared_fails(compare, log, said):
    assert said in compare(log, expect=1)


def test_steps_are_not_guessed(compare):
    log = "{'loss': 3.0, 'epoch': 0.1}\n{'loss': 2.0, 'epoch': 0.2}\n"
    assert "--logging-steps" in compare(log, expect=2)
    assert "0.000000 over 2 common steps" in compare(log, "--logging-steps=10", expect=0)
