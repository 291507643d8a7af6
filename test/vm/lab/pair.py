# SPDX-License-Identifier: BSD-2-Clause
"""The two guests, and the pair that is kept between runs."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from . import kernel
from .errors import LabError
from .host import Host
from .journal import Journal
from .machine import Machine
from .turn import STATE, my_turn
from .waiting import together

KEEP = STATE / "keep"


def machines(init: str) -> list[Machine]:
    """`init` is process 1 in the guests: "agent" or "systemd"."""
    return [Machine(STATE / init, number, init) for number in (1, 2)]


def power_off(init: str) -> None:
    for machine in machines(init):
        machine.power_off()


class Pair:
    """Use it only during `my_turn`."""

    def __init__(self, init: str = "agent") -> None:
        self._image = kernel.prepare()
        self.journal = Journal()
        self.a, self.b = (Host(machine, self._image, self.journal) for machine in machines(init))

    def __iter__(self) -> Iterator[Host]:
        return iter((self.a, self.b))

    def each(self, action: Callable[[Host], object]) -> None:
        """Does the same on both hosts at once."""
        together(*(partial(action, host) for host in self))

    def attach(self) -> None:
        if not all(host.machine.runs(self._image) for host in self):
            print("lab: booting two guests", file=sys.stderr, flush=True)
        self.each(Host.attach)

    def revive(self) -> None:
        """Boots whichever guest is down."""
        together(*(host.reboot for host in self if not host.is_up))

    def pause(self) -> None:
        for host in self:
            with suppress(LabError):
                host.machine.pause()

    def resume(self) -> None:
        for host in self:
            with suppress(LabError):
                host.machine.resume()

    def release(self) -> None:
        """Leaves a kept pair paused, and ends any other."""
        kept = KEEP.exists() and self.a.machine.init == "agent"
        for host in self:
            with suppress(LabError):
                host.kill_strays()
            host.detach()
            if not kept:
                host.machine.power_off()
        self.pause()


@contextmanager
def attached(pair: Pair) -> Iterator[Pair]:
    try:
        pair.attach()
        yield pair
    finally:
        pair.release()


@contextmanager
def open_pair() -> Iterator[Pair]:
    """Waits its turn, then gives the kept pair or a new one."""
    with my_turn():
        power_off("systemd")  # A run that was killed may have left it.
        with attached(Pair()) as pair:
            yield pair


@contextmanager
def systemd_pair(instead_of: Pair) -> Iterator[Pair]:
    """A fresh pair under systemd, for which the other makes way."""
    instead_of.pause()
    try:
        with attached(Pair("systemd")) as pair:
            yield pair
    finally:
        instead_of.resume()
