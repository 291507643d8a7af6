# SPDX-License-Identifier: BSD-2-Clause
"""./run promises: measures how soon bad news arrives, and how soon a restart is over."""

import statistics
import time
from collections.abc import Callable
from functools import partial

from guests import open_pair
from lab import Pair, wait_until
from support import Conn, wait_for_status
from support.lanes import Lane, Lanes

CONNECTIONS = 100
MANY = 1000
DEFAULTS = {"peers.timeout": "10s", "network.idle_timeout": "10s"}


def hear(conn: Conn, reason: str, since: float) -> float:
    conn.expect("flushed")
    conn.expect("disconnected", reason=reason)
    return time.monotonic() - since


def dead_process(lane: Lane) -> float:
    server = lane.far.another_app()
    caller, _ = lane.connect(server=server)
    since = time.monotonic()
    server.process.signal(9)
    return hear(caller, "peer_died", since)


def dead_process_with_many(lane: Lane) -> float:
    near, server = lane.near.app, lane.far.another_app()
    assert near.connect_many(server.serve(), MANY) == {"ready": MANY}
    near.totals(reset=True)
    since = time.monotonic()
    server.process.signal(9)
    wait_until(lambda: near.totals()["peer_died"] == MANY)
    seconds = time.monotonic() - since
    near.reset()
    return seconds


def dead_host(pair: Pair, lanes: Lanes) -> list[float]:
    callers = {lane: lane.connect()[0] for lane in lanes}
    with pair.b.frozen():
        since = time.monotonic()
        return lanes.each(lambda lane: hear(callers[lane], "host_lost", since))


def restart(lane: Lane) -> float:
    """The listener is known once it has a new caller, and the connections once all have ended."""
    near, far = lane.near.app, lane.far.app
    listener = far.serve()
    assert near.connect_many(listener, CONNECTIONS) == {"ready": CONNECTIONS}
    wait_for_status(far, connections=CONNECTIONS)
    far.totals(reset=True)
    lane.far.daemon.kill()
    near.call("close_all")

    lane.far.daemon.start()
    since = time.monotonic()
    wait_until(lambda: far.totals()["peer_closed"] == CONNECTIONS)
    assert near.connect_many(listener, 1) == {"ready": 1}
    seconds = time.monotonic() - since
    near.reset()
    far.reset()
    return seconds


def in_turn(lanes: Lanes, measure: Callable[[Lane], float]) -> list[float]:
    return [measure(lane) for lane in lanes]


def main() -> None:
    with open_pair() as pair, pair.a.scope(), pair.b.scope():
        lanes = Lanes(pair, DEFAULTS, keep=False)
        figures = [
            ("dead process", 1, 7, partial(in_turn, lanes, dead_process)),
            (f"with {MANY} QPs", 1, 3, partial(in_turn, lanes, dead_process_with_many)),
            ("restart", 2, 5, partial(in_turn, lanes, restart)),
            ("dead host", 11, 3, partial(dead_host, pair, lanes)),
        ]
        print(f"{'':14}{'over':6}{'runs':>5}{'median':>10}{'worst':>10}{'promised':>10}")
        for name, promised, runs, measure in figures:
            for lane, times in zip(lanes, zip(*(measure() for _ in range(runs)))):
                print(
                    f"{name:14}{lane.transport:6}{runs:5}{statistics.median(times):8.2f} s"
                    f"{max(times):8.2f} s{promised:8} s",
                    flush=True,
                )


if __name__ == "__main__":
    main()
