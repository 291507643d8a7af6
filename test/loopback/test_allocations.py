# SPDX-License-Identifier: BSD-2-Clause
"""Each allocation of a handshake fails in turn. ASan then finds what was leaked or misused."""

from collections import Counter
from itertools import count

import pytest

from lab import together
from support import wait_until_empty
from support.heap import probe, probe_env
from support.lanes import PORTS, Lane
from support.stress import stress

# So that every attempt can begin with two daemons that have never met.
FORGETFUL = {
    "handshake.time_wait": "0s",
    "network.idle_timeout": "10ms",
    "peers.forget": "100ms",
    "peers.redial": "50ms",
    "peers.timeout": "10s",
}
DRIVE_CLIENT = 1


def fail_each_allocation(victim, client, listener):
    outcomes = Counter()
    for nth in count(1):
        probe(victim.daemon, fail=nth)
        outcome = client.connect_many(listener, 1, data=b"hello", timeout_ms=20000)
        for app in (client, listener.puppet):
            app.call("close_all")
        if not probe(victim.daemon)["failed"]:
            assert outcome == {"ready": 1}
            return outcomes
        outcomes.update(outcome)
        listeners = int(listener.puppet is victim.app)
        wait_until_empty(victim.app, listeners=listeners, peers=0)


@pytest.mark.time_limit(240)
def test_the_daemon_survives_each_failed_allocation_asan(pair):
    """One lane's victim is on each host, so that both cores work."""

    def check(transport, name):
        lane = Lane(pair, transport)
        victim, other = (lane.near, lane.far) if name == "a" else (lane.far, lane.near)
        victim.start(FORGETFUL, build="asan", env=probe_env(victim.host))
        other.start(FORGETFUL)
        for caller, acceptor in ((victim, other), (other, victim)):
            listener = acceptor.app.serve(data=b"welcome")
            outcomes = fail_each_allocation(victim, caller.app, listener)
            listener.close()
            assert outcomes["no_resources"] >= 5
            # A daemon with no memory for a new channel can only hang up.
            assert set(outcomes) <= {"ready", "no_resources", "no_peer_daemon"}

    pair.each(probe_env)
    together(*(lambda t=t, n=n: check(t, n) for t, n in zip(PORTS, "ab")))


def test_the_library_survives_each_failed_allocation_asan(pair):
    def check(host):
        host.daemon()
        flags = DRIVE_CLIENT if host is pair.a else 0
        run = stress(host, "starve", host.ip, count=flags, build="asan", env=probe_env(host))
        result = run.expect("done", timeout=60)
        assert result["allocations"] >= result["failures"] >= 10
        assert run.wait() == 0

    pair.each(check)
