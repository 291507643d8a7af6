# SPDX-License-Identifier: BSD-2-Clause
"""A qplinkd in a host, which must outlive its test and end cleanly."""

from __future__ import annotations

import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from .process import Process
from .system import System

SOCKET = "/run/qplink/qplinkd.sock"


def _text(value: object) -> str:
    return ("yes" if value else "no") if isinstance(value, bool) else str(value)


@dataclass
class Launch:
    """How a daemon is started."""

    settings: Mapping[str, object]
    socket: str = SOCKET
    args: list[str] = field(default_factory=list)
    env: Mapping[str, object] = field(default_factory=dict)
    user: str = "qplink"
    build: str = "usual"


class Daemon:
    """`process` is the current qplinkd; a restart replaces it."""

    process: Process

    def __init__(self, host: System, launch: Launch) -> None:
        self.host = host
        self.launch = launch
        self.socket = launch.socket
        self.env = {"QPLINK_SOCKET": launch.socket}
        self._meant_to_run = False

    def __enter__(self) -> Daemon:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __getattr__(self, name: str) -> Any:
        """A daemon has all that its process has: pid, expect_line, signal, rss and the rest."""
        return getattr(object.__getattribute__(self, "process"), name)

    def start(self, settings: Mapping[str, object] | None = None) -> None:
        """Starts the daemon, with `settings` laid over its earlier ones, and waits for it."""
        __tracebackhide__ = True
        assert not self._meant_to_run, "the daemon is running already"
        launch = self.launch
        launch.settings = {**launch.settings, **(settings or {})}
        argv = ["qplinkd", *launch.args]
        for key, value in launch.settings.items():
            argv += ["-o", f"{key}={_text(value)}"]
        env: dict[str, object] = {**self.env, **launch.env}
        self.process = self.host.spawn(argv, user=launch.user, env=env, build=launch.build)
        self._agent = self.host.agent
        try:
            self.process.expect_line(r"\bready\b", stream="err")
        except BaseException:
            self.process.kill()
            raise
        self._meant_to_run = True

    def stop(self) -> None:
        """Sends SIGTERM. Fails if the daemon had died by itself or does not exit with 0."""
        __tracebackhide__ = True
        meant_to_run, self._meant_to_run = self._meant_to_run, False
        if not meant_to_run or not self._agent.connected:
            return
        with self.process as process:
            if not process.running:
                raise process.unmet(f"died with status {process.status}")
            with suppress(ProcessLookupError):
                # A SIGCONT during the exit would cancel the stop that LeakSanitizer waits for.
                process.signal(signal.SIGCONT)
                process.signal(signal.SIGTERM)
            if process.wait() != 0:
                raise process.unmet(f"ended with status {process.status} on SIGTERM")

    def kill(self) -> None:
        """Sends SIGKILL. Fails if the daemon had died by itself."""
        __tracebackhide__ = True
        if self._meant_to_run and self.process.status is not None:
            self.stop()
        self._meant_to_run = False
        self.process.kill()

    def wait(self, **options: float) -> int:
        """Waits for an end that the test has brought about."""
        self._meant_to_run = False
        return self.process.wait(**options)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.process.signal(signal.SIGSTOP)
        yield
        self.process.signal(signal.SIGCONT)

    def restart(self, settings: Mapping[str, object] | None = None) -> None:
        """Stops the daemon if it runs, and starts it."""
        self.stop()
        self.start(settings)
