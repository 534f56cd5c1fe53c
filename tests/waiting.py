"""Waits for a condition, and not for seconds."""

import time

PATIENCE = 240  # enough for torch to start in a container on a busy machine


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
