import pytest


@pytest.mark.parametrize(
    ("versions", "status"),
    [({"torch": "2.3.0a0+nv24.03"}, "pass"), ({"torch": "2.3.0"}, "fail"), ({}, "fail")],
)
def test_pins(run_check, versions, status):
    facts = {"packages": {"versions": versions, "executable": "python3"}}
    (finding,) = run_check("python.pins", facts, pins={"torch": "2.3.0a0+nv24.3"})
    assert finding.status == status


@pytest.mark.parametrize(
    ("problem", "detail", "status"),
    [
        (None, "", "pass"),
        ("raised", "ImportError: libGL.so.1: cannot open shared object file", "fail"),
        ("raised", "ImportError: libcuda.so.1: cannot open shared object file", "skip"),
        ("crashed", "killed: Segmentation fault", "fail"),
        ("timeout", "no answer within 180 s", "error"),
    ],
)
def test_imports_under_the_name_the_base_has(run_check, problem, detail, status):
    result = {"problem": problem, "detail": detail, "output": ""} if problem else {"value": None}
    (finding,) = run_check(
        "python.imports",
        {"imports": {"opencv": {"cv2": result}}},
        imports=("opencv-python",),
        provided={"opencv-python": "opencv"},
    )
    assert finding.status == status
