# SPDX-License-Identifier: BSD-2-Clause
"""Drives the heap-probe preload."""

import signal

from lab import Daemon, Event, Host, Process


def probe_env(host: Host) -> dict[str, str]:
    """The probe is from the plain build and goes before ASan, to which it passes each call."""
    return {
        "LD_PRELOAD": host.library("heap-probe.so"),
        "ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=1",
        "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1",
    }


def probe(process: Process | Daemon, fail: int = 0) -> Event:
    """Makes the `fail`th allocation from now fail. Returns `bytes` in use, and `failed`."""
    process.host.store(f"/tmp/heap-probe.{process.pid}", str(fail), mode=0o644)
    process.signal(signal.SIGRTMIN)
    return process.expect("heap")
