"""What the tests and the benchmarks share."""

import time
from pathlib import Path

ROOT = Path(__file__).parents[2]


def eventually(condition, seconds=30):
    """Waits for a condition to hold, and returns its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value
