# SPDX-License-Identifier: BSD-2-Clause
"""A first-come-first-served lock, so that runs from any checkout take turns at the guests."""

import fcntl
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lab.errors import LabError


STATE = Path(os.environ.get("QPLINK_LAB_STATE", f"/tmp/qplink-lab-{os.getuid()}"))


def _wait_for(ticket: Path) -> None:
    """A ticket is locked for as long as its holder lives, so a killed run blocks nobody."""
    with suppress(FileNotFoundError), ticket.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            print(f"lab: waiting for {file.read()}", file=sys.stderr, flush=True)
            fcntl.flock(file, fcntl.LOCK_SH)
        ticket.unlink()


@contextmanager
def my_turn() -> Iterator[None]:
    """Waits for everyone who came earlier."""
    STATE.mkdir(mode=0o700, parents=True, exist_ok=True)
    if STATE.lstat().st_uid != os.getuid():
        raise LabError(f"{STATE} belongs to another user; set QPLINK_LAB_STATE")
    with (STATE / "queue").open("w") as queue:
        fcntl.flock(queue, fcntl.LOCK_EX)
        earlier = sorted(STATE.glob("ticket-*"))
        mine = STATE / f"ticket-{time.monotonic_ns():020}"
        file = mine.open("w")
        fcntl.flock(file, fcntl.LOCK_EX)
        print(f"process {os.getpid()} in {Path.cwd()}", end="", file=file, flush=True)
    with file:
        try:
            for ticket in earlier:
                _wait_for(ticket)
            yield
        finally:
            mine.unlink(missing_ok=True)
