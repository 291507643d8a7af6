# SPDX-License-Identifier: BSD-2-Clause
"""One process's flood of calls. `./run bench --work flood` times what is counted here."""

from lab import together, wait_until
from support import Puppet, rows, wait_for_status

CALLS = 8000
MIB = 1 << 20


def test_a_call_passes_the_calls_of_a_flood(a, b, transport):
    _, far = together(a.daemon, lambda: b.daemon({"daemon.grace": "0s"}))
    client, server = Puppet(a, transport=transport), Puppet(b)
    b.start("bench-flood ignore slow", build="plain").expect("listening")
    listener = server.listen()
    client.dial(server.serve()).ready()
    lone = client.resolve(b.ip).create_qp()

    with far.paused():
        a.start(f"bench-flood {transport} {CALLS} {b.ip} slow", build="plain")
        wait_for_status(client, handshakes=CALLS)
        lone.connect(listener.service)
        wait_for_status(client, handshakes=CALLS + 1)

    listener.request().accept()
    lone.ready()
    wait_for_status(server, handshakes=CALLS)
    listed = [row for row in rows(b, "list") if row["state"] != "listening"]
    (age,) = (row["age_ms"] for row in listed if row["service"] == listener.service)
    assert sum(row["age_ms"] > age for row in listed) < CALLS / 4


def test_memory_goes_back_after_a_flood(a, b):
    """The sanitizers' allocators keep what is freed."""
    settings = {"handshake.time_wait": "0s", "daemon.grace": "0s"}
    daemons = together(*(lambda h=host: h.daemon(settings, build="plain") for host in (a, b)))
    b.start("bench-flood ignore slow", build="plain").expect("listening")
    idle = [daemon.rss() for daemon in daemons]

    def growth():
        return [daemon.rss() - before for daemon, before in zip(daemons, idle)]

    flood = a.start(f"bench-flood tcp {2 * CALLS} {b.ip} slow", build="plain")
    wait_for_status(b, handshakes=2 * CALLS)
    peak = growth()
    assert min(peak) > 10 * MIB
    flood.kill()

    wait_until(lambda: all(now < most / 4 for now, most in zip(growth(), peak)), "memory's return")
