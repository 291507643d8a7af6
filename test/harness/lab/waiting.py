# SPDX-License-Identifier: BSD-2-Clause
"""Waiting for a condition, and for several things at once."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from .errors import Unmet

T = TypeVar("T")

TIMEOUT = 30.0


def wait_until(predicate: Callable[[], T | None], what: str = "", timeout: float = TIMEOUT) -> T:
    """Calls `predicate` until it returns something true, and returns that."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (result := predicate()):
        if time.monotonic() > deadline:
            raise Unmet(f"waited {timeout:g} s for {what or 'a condition'}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
    return result


def together(*calls: Callable[[], T]) -> list[T]:
    """Makes the calls at the same time, as each host may have a core of its own."""
    with ThreadPoolExecutor() as pool:
        futures = [pool.submit(call) for call in calls]
    return [future.result() for future in futures]
