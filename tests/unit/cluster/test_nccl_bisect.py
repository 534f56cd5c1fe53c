"""The search for a slow node, on scripted measurements."""

import math

import pytest

from imgforge.cluster.nccl.bisect import Trial, bisect

GOOD, SLOW, DEAD = Trial(True, 100), Trial(True, 40), Trial(False, 0)


def search(count, outcome, failed=True):
    tried = []

    def measure(group):
        tried.append(group)
        return outcome({int(node) for node in group})

    return bisect([str(n) for n in range(count)], measure, failed), tried


@pytest.mark.parametrize("fault", [SLOW, DEAD])
@pytest.mark.parametrize("count", [3, 4, 5, 6, 7, 13, 64])
def test_any_one_node_is_found_in_few_rounds(count, fault):
    for odd in range(count):
        found, tried = search(count, lambda g, odd=odd: fault if odd in g else GOOD, fault is DEAD)
        assert (found.status, found.subject) == ("fail", str(odd))
        assert "the others pass" in found.summary
        assert len(tried) <= 2 * math.ceil(math.log2(count)) + 3
        assert all(len(set(group)) == len(group) > 1 for group in tried)


@pytest.mark.parametrize(("count", "odd"), [(4, {0, 2}), (8, {1, 6}), (8, {2, 3})])
def test_of_two_bad_nodes_one_is_named_and_the_other_suspected(count, odd):
    found, _ = search(count, lambda group: DEAD if group & odd else GOOD)
    assert int(found.subject) in odd and "still fail" in found.summary


@pytest.mark.parametrize("count", [3, 8, 9])
def test_no_node_is_blamed_without_cause(count):
    assert search(count, lambda _: GOOD, failed=False)[0].status == "pass"
    assert "smaller groups do well" in search(count, lambda _: GOOD)[0].summary
    assert "every group" in search(count, lambda _: DEAD)[0].summary


def test_a_suspect_that_is_not_confirmed_goes_free():
    script = iter([DEAD, GOOD, DEAD, GOOD, GOOD, GOOD])
    found, _ = search(4, lambda _: next(script))
    assert (found.status, found.subject) == ("warn", "")


def test_of_two_nodes_only_one_that_fails_alone_can_be_named():
    assert search(2, lambda group: DEAD if 1 in group else GOOD)[0].subject == "1"
    assert search(2, lambda _: GOOD)[0].status == "skip"
