# SPDX-License-Identifier: BSD-2-Clause
"""The two hosts of a test."""

from collections.abc import Callable, Iterator
from functools import partial

from .host import Host
from .waiting import together


class Pair:
    def __init__(self, a: Host, b: Host) -> None:
        self.a, self.b = a, b
        self.journal = a.journal

    def __iter__(self) -> Iterator[Host]:
        return iter((self.a, self.b))

    def each(self, action: Callable[[Host], object]) -> None:
        """Does the same on both hosts at once."""
        together(*(partial(action, host) for host in self))

    def revive(self) -> None:
        """Boots whichever host is down."""
        together(*(host.reboot for host in self if not host.is_up))
