# SPDX-License-Identifier: BSD-2-Clause
"""Churn with random kills leaves nothing behind. `./run soak` makes the same test longer."""

import os
import random
import signal
import time
from collections import Counter, namedtuple
from functools import partial

import pytest

from lab import together, wait_until
from support import rows, wait_until_empty
from support.heap import probe, probe_env
from support.stress import stress

CYCLES = int(os.environ.get("QPLINK_SOAK_CYCLES", 1500))
SEED = int(os.environ.get("QPLINK_SOAK_SEED", 1))
CYCLES_PER_KILL = max(CYCLES // 150, 250)
HEAP_SLACK = 16 << 10  # what idle workers and caches hold
FAILURE_SIZE = 1024  # at most, for an entry in the bounded list that `qplink failures` shows
QUICK_TO_FORGET = {
    "handshake.timeout": "15s",
    "handshake.time_wait": "500ms",
    "network.idle_timeout": "200ms",
    "peers.forget": "200ms",
    "daemon.log_level": "warn",
}
EXPECTED_ENDS = {"peer_closed", "peer_died", "cancelled", "rejected", "no_service"}
EXPECTED_ENDS |= {"daemon_restarted", "no_peer_daemon"}

Heap = namedtuple("Heap", "bytes failures")


class Role:
    """A stress process, and those that it has replaced."""

    def __init__(self, rng, host, mode, *arguments, **options):
        self.name = "caller" if mode == "call" else "acceptor"
        self._greeting = "calling" if mode == "call" else "listening"
        self._start = lambda: stress(host, mode, *arguments, seed=rng.getrandbits(31), **options)
        self.lives = []

    def start(self):
        self.lives.append(self._start())
        self.lives[-1].expect(self._greeting)

    def check(self):
        if not self.lives[-1].running:
            raise self.lives[-1].unmet("ended by itself")

    def kill(self):
        self.check()
        self.lives[-1].kill()

    def stop(self):
        self.lives[-1].signal(signal.SIGTERM)
        self.lives[-1].expect("done")
        assert self.lives[-1].wait() == 0

    def values(self, key):
        return [[event[key] for event in life.events if key in event] for life in self.lives]


def heap_at_rest(daemon, descriptors):
    """Waits until it holds nothing but its acceptor, which has one descriptor."""
    wait_until_empty(daemon.host, listeners=1, clients=1, peers=0, channels=0)
    wait_until(lambda: daemon.descriptors() == descriptors + 1, "descriptors to be closed")
    return Heap(probe(daemon)["bytes"], len(rows(daemon.host, "failures")))


def churn(callers, others, cycles, kill_one, kills=0):
    """Goes on until it has made both that many connections and that many kills."""

    def made():
        return sum(max(life, default=0) for role in callers for life in role.values("cycles"))

    def reached(count):
        for role in callers + others:
            role.check()
        return made() >= count

    first = made()
    together(*(role.start for role in callers))
    while (count := made()) < first + cycles or kills > 0:
        wait_until(lambda: reached(count + CYCLES_PER_KILL), "more connections", timeout=60)
        print(f"\r{count - first} cycles", end="", flush=True)
        kill_one()
        kills -= 1
    together(*(role.stop for role in callers))
    return count - first


@pytest.mark.time_limit(120 + CYCLES // 25)
def test_soak_asan(pair, a, b):
    """The two daemons that are measured live throughout. A third, on a, is among the victims."""
    rng, kills = random.Random(SEED), Counter()
    daemons = together(
        *(lambda h=h: h.daemon(QUICK_TO_FORGET, build="asan", env=probe_env(h)) for h in pair)
    )
    third = a.daemon({**QUICK_TO_FORGET, "network.port": 7621}, socket="/run/qplink/third.sock")
    acceptors = [Role(rng, host, "accept") for host in pair]
    callers = [
        Role(rng, a, "call", b.ip, "tcp"),
        Role(rng, b, "call", a.ip, "ud"),
        Role(rng, a, "call", f"{b.ip}:7620", rng.choice(["tcp", "ud"]), env=third.env),
    ]

    def restart_third():
        third.kill()
        if rng.getrandbits(1):
            callers[-1].kill()
            third.start()
            callers[-1].start()
        else:
            third.start()

    everyone, victims = [*acceptors, *callers, None], []

    def kill_one():
        if not victims:
            victims.extend(rng.sample(everyone, k=len(everyone)))
        if victim := victims.pop():
            victim.kill()
            victim.start()
        else:
            restart_third()
        kills[victim.name if victim else "daemon"] += 1

    at_rest = [partial(heap_at_rest, daemon, daemon.descriptors()) for daemon in daemons]
    together(*(role.start for role in acceptors))
    churn(callers, acceptors, 1, lambda: None)
    before = together(*at_rest)
    started = time.monotonic()
    # Each wait between kills overshoots, so the cycles alone would bring too few.
    least_kills = max(len(everyone), CYCLES // CYCLES_PER_KILL)
    cycles = churn(callers, acceptors, CYCLES, kill_one, kills=least_kills)
    seconds = time.monotonic() - started
    ends = {end for role in acceptors + callers for life in role.values("reason") for end in life}
    print(f"\r{cycles} cycles in {seconds:.0f} s with seed {SEED}; kills: {dict(kills)}")
    after = together(*at_rest)
    for host, then, now in zip(pair, before, after):
        print(f"{host.name}: descriptors as at the start; {then} before, {now} after")
        assert now.bytes - then.bytes <= HEAP_SLACK + (now.failures - then.failures) * FAILURE_SIZE
    wait_until_empty(a, third.env)
    for role in acceptors:
        role.stop()
        role.lives[-1].expect("left", open=0)
    assert {"peer_closed", "peer_died"} <= ends <= EXPECTED_ENDS
