# SPDX-License-Identifier: BSD-2-Clause
"""Either end may give a handshake up at any stage. The soak test does so at random moments."""

import signal

import pytest

from support import wait_until_empty
from support.lanes import Lanes

# Manual QPs make a handshake wait at each of these.
STAGES = ("requested", "has a QP", "accepting", "replied", "moved", "ready")


@pytest.fixture
def lanes(pair):
    return Lanes(pair)


def reach(stage, client, listener):
    caller = client.resolve(listener.host.ip).create_qp(qp="manual").connect(listener.service)
    acceptor = listener.request()
    steps = [
        lambda: acceptor.create_qp(qp="manual"),
        lambda: acceptor.accept().move(),
        lambda: (acceptor.confirm(), caller.expect("move")),
        lambda: caller.call("move"),
        lambda: (caller.confirm().ready(), acceptor.ready()),
    ]
    for step in steps[: STAGES.index(stage)]:
        step()
    return caller, acceptor


@pytest.mark.soft_roce
def test_a_close_at_any_stage_reaches_the_other_end(lanes):
    def check(lane):
        listener = lane.far.app.listen()
        for stage in STAGES:
            for closer in ("caller", "acceptor"):
                caller, acceptor = reach(stage, lane.near.app, listener)
                ours, theirs = (caller, acceptor) if closer == "caller" else (acceptor, caller)
                ours.close()
                if stage == "ready":
                    theirs.expect("disconnected", reason="peer_closed")
                elif closer == "acceptor" and stage in STAGES[:2]:
                    theirs.expect("failed", reason="rejected")
                else:
                    theirs.expect("failed", reason="cancelled")
        wait_until_empty(lane.near.app)
        wait_until_empty(lane.far.app, listeners=1)

    lanes.each(check)


def test_a_late_reply_never_reaches_the_next_attempt(lanes):
    def check(lane):
        listener = lane.far.app.listen()
        second = lane.near.app.resolve(listener.host.ip).create_qp()
        first = lane.near.app.dial(listener, timeout_ms=4000)
        late = listener.request().create_qp()
        lane.near.daemon.signal(signal.SIGSTOP)
        late.accept()
        first.expect("failed", reason="timed_out")
        second.connect(listener.service)
        lane.near.daemon.signal(signal.SIGCONT)

        acceptor = listener.request().accept().ready()
        assert second.ready().qp.dest_qp_num == acceptor.qp.qpn != late.qp.qpn
        second.ping()
        late.expect("flushed")
        assert first.qp.state == "ERR"

    lanes.each(check)
