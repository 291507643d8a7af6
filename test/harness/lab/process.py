# SPDX-License-Identifier: BSD-2-Clause
"""A process in a host, and what it prints."""

from __future__ import annotations

import json
import re
import shlex
import signal as signals
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, TypeVar

from .agent import CHUNK
from .errors import Unmet
from .waiting import TIMEOUT, wait_until

if TYPE_CHECKING:
    from .system import System

T = TypeVar("T")
Event = dict[str, Any]


class Process:
    """Leads a process group of its own. `status` is None, the exit status, or minus a signal."""

    def __init__(self, host: System, argv: Sequence[str], setup: Sequence[str | int]) -> None:
        self.host = host
        self.name = PurePath(argv[0]).name
        self.status: int | None = None
        self.events: list[Event] = []
        self.pid = 0
        self._agent = host.agent
        self._output = {"out": bytearray(), "err": bytearray()}
        self._split_up_to = {"out": 0, "err": 0}
        self._unread_lines: list[tuple[str, str]] = []
        self._unread_events: list[Event] = []
        host.journal.note(host.name, f"$ {shlex.join(argv)[:300]}")
        self.pid, _ = self._agent.call("spawn", *setup, "", *argv, listener=self._receive)

    def __str__(self) -> str:
        return f"{self.host.name} {self.name}[{self.pid}]"

    def __enter__(self) -> Process:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def _receive(self, word: str, number: int, data: bytes) -> None:
        if word == "exit":
            for stream, output in self._output.items():
                self._split(stream, len(output))
            self.status = number
            self.host.journal.note(str(self), f"ended with status {number}")
        else:
            self._output[word] += data
            self._split(word, self._output[word].rfind(b"\n") + 1)

    def _split(self, stream: str, end: int) -> None:
        start = self._split_up_to[stream]
        self._split_up_to[stream] = max(start, end)
        for raw in self._output[stream][start:end].splitlines():
            line = raw.decode(errors="replace")
            self.host.journal.note(str(self), f"{stream}: {line}")
            self._unread_lines.append((stream, line))
            if stream == "out" and line.startswith("{"):
                with suppress(ValueError):
                    self.events.append(json.loads(line))
                    self._unread_events.append(self.events[-1])

    def output(self, stream: str = "out") -> bytes:
        """All bytes so far of "out" or "err"."""
        return bytes(self._output[stream])

    @property
    def stdout(self) -> str:
        return self.output("out").decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.output("err").decode(errors="replace")

    @property
    def running(self) -> bool:
        return self.status is None and self._agent.connected

    def unmet(self, problem: str) -> Unmet:
        """An error that quotes the end of the output."""
        last = self.stdout.splitlines()[-5:] + self.stderr.splitlines()[-10:]
        return Unmet("\n  ".join([f"{self} {problem}", *(line[:400] for line in last)]))

    def _await(self, find: Callable[[], T | None], what: str, timeout: float) -> T:
        __tracebackhide__ = True
        found = None

        def settled() -> bool:
            nonlocal found
            found = find()
            return found is not None or not self.running

        with self._agent.changed:
            self._agent.changed.wait_for(settled, timeout)
        if found is not None:
            return found
        if self.running:
            raise self.unmet(f"gave no {what} within {timeout:g} s")
        end = "lost its host" if self.status is None else f"ended with status {self.status}"
        raise self.unmet(f"{end} and gave no {what}")

    def expect(self, event: str, /, *, timeout: float = TIMEOUT, **keys: object) -> Event:
        """Takes the first JSON line not yet taken that has this event and these values."""
        __tracebackhide__ = True
        wanted: dict[str, object] = {"event": event, **keys}

        def find() -> Event | None:
            for index, candidate in enumerate(self._unread_events):
                if wanted.items() <= candidate.items():
                    return self._unread_events.pop(index)
            return None

        return self._await(find, f"event {wanted}", timeout)

    def expect_line(
        self, pattern: str, *, stream: str | None = None, timeout: float = TIMEOUT
    ) -> re.Match[str]:
        """Takes the first line not yet taken that matches, from "out", "err" or either."""
        __tracebackhide__ = True
        search = re.compile(pattern).search

        def find() -> re.Match[str] | None:
            for index, (source, line) in enumerate(self._unread_lines):
                if stream in (None, source) and (match := search(line)):
                    del self._unread_lines[index]
                    return match
            return None

        return self._await(find, f"line matching {pattern!r}", timeout)

    def skip_output(self) -> None:
        """Hides everything printed so far from `expect` and `expect_line`."""
        with self._agent.changed:
            self._unread_lines.clear()
            self._unread_events.clear()

    def send(self, line: str) -> None:
        self.host.journal.note(str(self), f"in: {line[:300]}")
        self.write(f"{line}\n".encode())

    def write(self, data: bytes) -> None:
        def accepted() -> int:
            with suppress(BlockingIOError):
                return self._agent.call("input", self.pid, data[:CHUNK])[0]
            return 0

        while data:
            sent = wait_until(accepted, f"{self} to read its input")
            data = data[sent:]

    def close_stdin(self) -> None:
        with suppress(ProcessLookupError):
            self._agent.call("input", self.pid, b"")

    def signal(self, number: int) -> None:
        self.host.journal.note(str(self), f"gets signal {number:d}")
        self._agent.call("kill", self.pid, int(number))

    def wait(self, timeout: float = TIMEOUT) -> int:
        __tracebackhide__ = True
        return self._await(lambda: self.status, "exit status", timeout)

    def kill(self) -> None:
        """Ends the process and its group with SIGKILL, and waits. It may be gone already."""
        if not self._agent.connected:
            return
        # By itself first: it may not have made its group yet.
        for target in (self.pid, -self.pid) if self.running else (-self.pid,):
            with suppress(ProcessLookupError):
                self._agent.call("kill", target, int(signals.SIGKILL))
        self.wait()

    def descriptors(self) -> int:
        return len(self.host.listdir(f"/proc/{self.pid}/fd"))

    def wait_until_asleep(self) -> None:
        """Fails if the main thread spins or polls, since it then never rests for 20 ms."""
        __tracebackhide__ = True

        def rests() -> bool:
            before = self.host.read(f"/proc/{self.pid}/schedstat")
            time.sleep(0.02)
            state = self.host.read(f"/proc/{self.pid}/stat").rpartition(")")[2].split()[0]
            return state == "S" and self.host.read(f"/proc/{self.pid}/schedstat") == before

        wait_until(rests, f"{self} to sleep")

    def rss(self) -> int:
        """Resident memory in bytes."""
        return int(self.host.read(f"/proc/{self.pid}/statm").split()[1]) * 4096
