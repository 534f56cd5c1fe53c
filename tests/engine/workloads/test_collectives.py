import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("line", "operation"),
    [
        ("all_reduce = lambda *a, **k: None", "all_reduce"),
        ("all_to_all_single = lambda received, sent: received.copy_(sent)", "alltoall"),
    ],
)
def test_a_collective_that_exchanges_nothing(broken, line, operation):
    said = broken("collectives", f'echo "{line}" >> "$SITE/torch/distributed/__init__.py"')
    assert f"{operation} gave" in said
    assert "wrong values" in said
