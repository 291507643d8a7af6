# SPDX-License-Identifier: BSD-2-Clause
"""Holds up or fails QP transitions, through the preload programs/rtr-trap.c."""

from collections.abc import Iterator
from contextlib import contextmanager

from lab import Host


def trap_env(host: Host) -> dict[str, str]:
    """For a process that is to print "modify" or "trapped" at each RTR and RTS."""
    return {"LD_PRELOAD": host.library("rtr-trap.so")}


@contextmanager
def trapped(host: Host, state: str, error: int | None = None) -> Iterator[None]:
    """Meanwhile a move to "RTR" or "RTS" fails with `error`, or without one does not return."""
    path = f"/tmp/trap-{state}"
    host.store(path, str(error or ""), mode=0o644)
    try:
        yield
    finally:
        host.remove(path)
