# SPDX-License-Identifier: BSD-2-Clause
"""Devices that come and go while the daemon runs."""

import pytest

from lab import wait_until
from support import Failure, connect, rows
from support.lanes import Lanes


def await_device(side):
    side.app.expect("device_added", device="rxe0")
    wait_until(lambda: side.host.ip in str(rows(side.app, "devices")), "the device's IPv4 GID")


def test_a_device_may_appear_vanish_and_return_under_a_listener(pair, a, b):
    with b.without_device(), a.scope(), b.scope():
        lanes = Lanes(pair, keep=False)
        listeners = {lane: lane.far.app.listen() for lane in lanes}
        for lane in lanes:
            with pytest.raises(Failure, match="no_device"):
                lane.far.app.resolve(a.ip)

        def use(lane):
            await_device(lane.far)
            ends = connect(lane.near.app, listeners[lane])
            ends[0].ping()
            return ends

        b.add_device()
        ends = lanes.each(use)

        # The removal waits for the applications, and must not wait for the daemons.
        removal = b.start("rdma link delete rxe0")
        b.defer(lambda: [side.app.kill() for side in lanes.sides(b)])
        for caller, acceptor in ends:
            acceptor.puppet.expect("device_removed", device="rxe0")
            acceptor.expect("disconnected", reason="device_removed")
            caller.expect("disconnected", reason="peer_device_removed")
            caller.expect("flushed")
            acceptor.close()
        assert removal.wait() == 0

        b.add_device()
        lanes.each(use)

        for side in lanes.sides(b):
            side.app.reset()
        with b.address("192.0.2.12/24"):
            for side in lanes.sides(b):
                side.app.expect("device_changed", device="rxe0")
