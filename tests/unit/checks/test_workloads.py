import json
import math
from pathlib import Path

import pytest

from imgforge.model.inventory import Run
from imgforge.model.spec import Smoke, Workload


def near(expected, actual, tolerance):
    value = {"name": "a", "expected": expected, "actual": actual, "tolerance": tolerance}
    return json.dumps(value).encode()


@pytest.mark.parametrize(
    ("passes", "code", "result", "status"),
    [
        ("loss-falls", 0, b'{"losses": [2.3, 2.4, 1.9, 1.2]}', "pass"),
        ("loss-falls", 1, b'{"losses": [2.3, 1.2]}', "fail"),
        ("loss-falls", 0, b'{"losses": [2.3, 2.299]}', "fail"),
        ("loss-falls", 0, b'{"losses": [2.3, NaN, 1.2]}', "fail"),
        ("loss-falls", 0, b'{"losses": []}', "fail"),
        ("loss-falls", 0, None, "fail"),
        ("loss-falls", None, None, "error"),
        ("values-match", 0, b'{"values": [{"name": "a", "expected": 3, "actual": 3.0}]}', "pass"),
        ("values-match", 0, b'{"values": [{"name": "a", "expected": 3, "actual": 1}]}', "fail"),
        ("values-match", 0, b'{"values": []}', "fail"),
        ("values-match", 0, b"[1]", "fail"),
        ("exit-zero", 0, None, "pass"),
        ("exit-zero", 0, b"{", "fail"),
        ("exit-zero", 0, b'{"skipped": [3]}', "fail"),
        ("loss-falls", 0, b'{"losses": [2, 1], "values": [%s]}' % near(1, 2, 0.5), "fail"),
        ("loss-falls", 0, b'{"losses": [2, 1], "values": [%s]}' % near(1, 1.4, 0.5), "pass"),
        ("values-match", 0, b'{"values": [%s]}' % near([1, 2], [1, 2.1], 0.2), "pass"),
        ("values-match", 0, b'{"values": [%s]}' % near([1, 2], [1], 0.2), "fail"),
        ("values-match", 0, b'{"values": [%s]}' % near(1, math.nan, 0.2), "fail"),
    ],
)
def test_the_host_judges_a_workloads_result(run_check, passes, code, result, status):
    workload = Workload("demo", Path("demo"), "demo", ("run",), passes)
    runs = {"workload.demo": Run(code, "", result)}
    (finding,) = run_check("workload.*", runs=runs, workloads=(workload,))
    assert (finding.id, finding.status) == ("workload.demo", status)


def test_a_failed_smoke_command_shows_its_output(run_check):
    runs = {"smoke.own": Run(3, "no such tool\n")}
    (finding,) = run_check("smoke.*", runs=runs, smoke=(Smoke("own", "tool"),))
    assert (finding.id, finding.status) == ("smoke.own", "fail")
    assert finding.evidence == ("$ tool", "no such tool")


def test_a_ranks_error_is_not_buried_under_torchruns_own(run_check):
    output = "ValueError: bad\nE api.py:826] failed (exitcode: 1) local_rank: 0 (pid: 9)\n"
    runs = {"smoke.own": Run(1, output + "torchrun's traceback\n" * 30)}
    (finding,) = run_check("smoke.*", runs=runs, smoke=(Smoke("own", "torchrun"),))
    assert finding.evidence[1] == "ValueError: bad"
    assert "exitcode: 1" in finding.evidence[-1]


def test_what_was_not_shown_is_said(run_check):
    skipped = [{"name": "FP8 path", "reason": "it needs a GPU"}]
    trained = {"losses": [2, 1], "notes": ["on a tiny Llama"], "skipped": skipped}
    workloads = (
        Workload("chat", Path("chat"), "chat", ("run",), "loss-falls"),
        Workload("idle", Path("idle"), "idle", ("run",)),
        Workload("library", Path("library"), "library", ()),
        Workload("large", Path("large"), "large", (), gpu_command=("run",)),
    )
    runs = {
        "workload.chat": Run(0, "", json.dumps(trained).encode()),
        "workload.idle": Run(0, "", json.dumps({"skipped": skipped}).encode()),
    }
    found = run_check("workload.*", runs=runs, workloads=workloads)
    assert {finding.id: finding.status for finding in found} == {
        "workload.chat": "pass",
        "workload.chat.fp8-path": "skip",
        "workload.idle": "skip",
        "workload.idle.fp8-path": "skip",
        "workload.large": "skip",
    }
    assert found[0].evidence[0] == "on a tiny Llama"
    assert found[1].summary == "it needs a GPU"
