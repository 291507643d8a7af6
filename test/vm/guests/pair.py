# SPDX-License-Identifier: BSD-2-Clause
"""The two guests, and the pair that is kept between runs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from lab import LabError, Pair, together
from lab.journal import Journal

from . import kernel
from .guest import Guest
from .machine import Machine
from .turn import STATE, my_turn

KEEP = STATE / "keep"


def machines(init: str) -> list[Machine]:
    """`init` is process 1 in the guests: "agent" or "systemd"."""
    return [Machine(STATE / init, number, init) for number in (1, 2)]


def power_off(init: str) -> None:
    for machine in machines(init):
        machine.power_off()


class GuestPair(Pair):
    """Use it only during `my_turn`."""

    def __init__(self, init: str = "agent") -> None:
        self._image = kernel.prepare()
        journal = Journal()
        self.guests = [Guest(machine, self._image, journal) for machine in machines(init)]
        super().__init__(*self.guests)

    def attach(self) -> None:
        if not all(host.machine.runs(self._image) for host in self.guests):
            print("lab: booting two guests", file=sys.stderr, flush=True)
        together(*(host.attach for host in self.guests))

    def pause(self) -> None:
        for host in self.guests:
            with suppress(LabError):
                host.machine.pause()

    def resume(self) -> None:
        for host in self.guests:
            with suppress(LabError):
                host.machine.resume()

    def release(self) -> None:
        """Leaves a kept pair paused, and ends any other."""
        kept = KEEP.exists() and self.guests[0].machine.init == "agent"
        for host in self.guests:
            with suppress(LabError):
                host.kill_strays()
            host.detach()
            if not kept:
                host.machine.power_off()
        self.pause()


@contextmanager
def attached(pair: GuestPair) -> Iterator[GuestPair]:
    try:
        pair.attach()
        yield pair
    finally:
        pair.release()


@contextmanager
def open_pair() -> Iterator[GuestPair]:
    """Waits its turn, then gives the kept pair or a new one."""
    with my_turn():
        power_off("systemd")  # A run that was killed may have left it.
        with attached(GuestPair()) as pair:
            yield pair


@contextmanager
def open_counted_guest() -> Iterator[Guest]:
    """Waits its turn, then gives a new guest with no partner, whose clock counts instructions."""
    with my_turn():
        machine = Machine(STATE / "counted", 1, "agent", counted=True)
        guest = Guest(machine, kernel.prepare(), Journal())
        try:
            guest.reboot()
            with guest.scope():
                yield guest
        finally:
            guest.detach()
            machine.power_off()


@contextmanager
def systemd_pair(instead_of: GuestPair) -> Iterator[GuestPair]:
    """A fresh pair under systemd, for which the other makes way."""
    instead_of.pause()
    try:
        with attached(GuestPair("systemd")) as pair:
            yield pair
    finally:
        instead_of.resume()
