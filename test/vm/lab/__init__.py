# SPDX-License-Identifier: BSD-2-Clause
"""Two QEMU guests with Soft-RoCE, driven from the build machine. See doc/testing.md."""

from .daemon import SOCKET, Daemon
from .errors import LabError, Unmet
from .guest import USERS
from .host import EVERYTHING, ROCE, TCP, Host
from .pair import Pair, open_pair
from .process import Event, Process
from .staging import CHECKOUT, build_folder
from .waiting import together, wait_until

__all__ = [
    "CHECKOUT",
    "EVERYTHING",
    "ROCE",
    "SOCKET",
    "TCP",
    "USERS",
    "Daemon",
    "Event",
    "Host",
    "LabError",
    "Pair",
    "Process",
    "Unmet",
    "build_folder",
    "open_pair",
    "together",
    "wait_until",
]
