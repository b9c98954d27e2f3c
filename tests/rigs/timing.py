"""Waiting, timeouts and signals in tests, with no guess at how fast the machine is."""

import time

from tests.helpers import CUBUILD

# A test run in the background would pass on that SIGINT is ignored.
INTERRUPTIBLE = ["env", "--default-signal=INT", *CUBUILD]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


def timeouts(shortest):
    """For a program that must get somewhere before its time is up: try each, until it has."""
    while shortest < 120:
        yield shortest
        shortest *= 3
    raise AssertionError("it never got far enough")
