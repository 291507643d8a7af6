# SPDX-License-Identifier: BSD-2-Clause
"""Starts the stress program."""

from typing import Any

from lab import Host, Process

FOREVER = 2**31


def stress(
    host: Host,
    mode: str,
    peer: str = "-",
    transport: str = "tcp",
    *,
    count: int = FOREVER,
    seed: int = 1,
    **options: Any,
) -> Process:
    return host.start(["stress", mode, peer, "stress", transport, count, seed], **options)
