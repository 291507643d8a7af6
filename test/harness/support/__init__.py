# SPDX-License-Identifier: BSD-2-Clause
"""What the end-to-end tests share, above the lab. See ../README.md."""

from .puppet import Conn, Failure, Listener, Puppet, connect, fails
from .status import fabric_address, rows, status, wait_for_status, wait_until_empty
from .trap import trap_env, trapped

__all__ = [
    "Conn",
    "Failure",
    "Listener",
    "Puppet",
    "connect",
    "fabric_address",
    "fails",
    "rows",
    "status",
    "trap_env",
    "trapped",
    "wait_for_status",
    "wait_until_empty",
]
