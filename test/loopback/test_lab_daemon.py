# SPDX-License-Identifier: BSD-2-Clause
"""The harness's hold on a daemon. A script stands in for qplinkd, as it must misbehave."""

import signal

import pytest
from lab import SOCKET, Unmet

# It ends in `wait`: a shell that is just entering `read` would sleep through the signal.
STAND_IN = """#!/bin/sh
trap 'exit ${STATUS:-0}' TERM
exec 3<&0
read _ <&3 &
echo "$USER $QPLINK_SOCKET $*"
echo ready >&2
wait
"""
ENV = {"PATH": "/tmp/stand-in"}


@pytest.fixture(scope="module", autouse=True)
def stand_in(a):
    a.write("/tmp/stand-in/qplinkd", STAND_IN, mode=0o755)


def test_settings_reach_the_daemon_and_outlast_a_restart(a):
    daemon = a.daemon({"x.y": 1, "x.z": True}, env=ENV)
    daemon.expect_line(f"^qplink {SOCKET} -o x.y=1 -o x.z=yes$")
    daemon.restart({"x.y": 2})
    daemon.expect_line("-o x.y=2 -o x.z=yes$")


def test_a_kept_daemon_serves_only_the_same_settings(a):
    with a.scope():
        first = a.daemon({"x.y": 1}, env=ENV, keep=True)
    assert a.daemon({"x.y": 1}, env=ENV, keep=True) is first
    assert a.daemon({"x.y": 2}, env=ENV) is not first
    assert first.status == 0


def test_a_daemon_that_died_is_a_failure(a):
    with pytest.raises(Unmet, match="died with status -11"), a.scope():
        daemon = a.daemon(env=ENV)
        daemon.signal(signal.SIGSEGV)
        daemon.process.wait()


def test_an_unclean_exit_is_a_failure(a):
    with pytest.raises(Unmet, match="status 3 on SIGTERM"), a.scope():
        a.daemon(env={**ENV, "STATUS": 3})
