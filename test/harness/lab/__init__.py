# SPDX-License-Identifier: BSD-2-Clause
"""Hosts, processes and daemons as the end-to-end tests drive them. See ../README.md."""

from .daemon import SOCKET, Daemon
from .errors import LabError, Unmet
from .host import EVERYTHING, ROCE, TCP, UD_PACKETS, Host
from .pair import Pair
from .process import Event, Process
from .staging import CHECKOUT, build_folder
from .system import USERS
from .waiting import together, wait_until

__all__ = [
    "CHECKOUT",
    "EVERYTHING",
    "ROCE",
    "SOCKET",
    "TCP",
    "UD_PACKETS",
    "USERS",
    "Daemon",
    "Event",
    "Host",
    "LabError",
    "Pair",
    "Process",
    "Unmet",
    "build_folder",
    "together",
    "wait_until",
]
