# SPDX-License-Identifier: BSD-2-Clause
"""One program's transcript over the real librdmacm and over the preload."""

from collections import defaultdict

import pytest

from lab import CHECKOUT

# Every deliberate difference: what the kernel gives, then what qplink gives.
DIFFERENCES = {
    "caller.shallow_listener.rd_in": ("4", "16"),
    "caller.shallow_listener.rd_out": ("4", "2"),
    "caller.shallow_listener.initiator_depth": ("3", "2"),
    "caller.greedy_listener.rd_in": ("16", "2"),
    "caller.greedy_listener.rd_out": ("16", "2"),
    "caller.greedy_listener.responder_resources": ("16", "2"),
    "caller.greedy_listener.initiator_depth": ("16", "2"),
    "listener.greedy_listener.rd_out": ("16", "2"),
    "caller.own_qp.remote_access": ("0", "0xe"),
    "calls.bind.taken": ("EADDRNOTAVAIL", "EADDRINUSE"),
    "calls.bind.taken_by_wildcard": ("EADDRNOTAVAIL", "EADDRINUSE"),
    "calls.bind.both_families": ("EADDRNOTAVAIL", "EADDRINUSE"),
    "calls.unsupported.family": ("ok", "EAFNOSUPPORT"),
    "calls.unsupported.datagrams": ("ok", "EOPNOTSUPP"),
    "calls.unsupported.rsocket": ("ok", "EOPNOTSUPP"),
}
# These differ in the same way on every connection.
EVERYWHERE = {"min_rnr_timer": ("0", "12")}

RESOLVED = "ADDR_RESOLVED 0, ROUTE_RESOLVED 0"
# The preload comes before the program's own libraries, the sanitizer's among them.
SANITIZED = {"build": "asan", "env": {"ASAN_OPTIONS": "verify_asan_link_order=0"}}


def read(part, process):
    transcript = defaultdict(list)
    for line in process.stdout.splitlines():
        key, value = line.split("=", 1)
        transcript[f"{part}.{key}"].append(value)
    return {key: ", ".join(values) for key, values in transcript.items()}


def play(a, b, prefix, **how):
    listener = b.start(f"{prefix} cm-transcript listener {b.ip}", **how)
    listener.expect_line("^listening$")
    caller = a.run(f"{prefix} cm-transcript caller {b.ip}", **how)
    assert listener.wait() == 0
    calls = a.run(f"{prefix} cm-transcript calls {a.ip}", **how)
    return read("listener", listener) | read("caller", caller) | read("calls", calls)


@pytest.fixture(scope="module")
def kernel(a, b):
    return play(a, b, "")


@pytest.mark.parametrize("transport, how", [("ud", {}), ("tcp", SANITIZED)], ids=["ud", "tcp-asan"])
def test_transcripts_differ_only_as_documented(a, b, kernel, transport, how):
    for host in (a, b):
        host.daemon({"network.transport": transport}, keep=True)

    ours = play(a, b, "qplink run", **how)

    expected = DIFFERENCES | {
        key: values for key in kernel if (values := EVERYWHERE.get(key.rpartition(".")[2]))
    }
    pairs = {key: (kernel.get(key), ours.get(key)) for key in kernel.keys() | ours.keys()}
    assert {key: pair for key, pair in pairs.items() if pair[0] != pair[1]} == expected

    assert ours["caller.reject.data"] == "REJECTED 148 'go away'"
    assert ours["caller.no_listener.event"] == f"{RESOLVED}, REJECTED 8"
    manual = (CHECKOUT / "doc/librdmacm.md").read_text()
    for key, (theirs, _) in expected.items():
        assert key.rpartition(".")[2] in manual or f"`{theirs}`" in manual, key


def test_ids_and_channels_end_safely_under_asan(a):
    """The program checks the order of events itself."""
    a.daemon({"network.transport": "tcp"}, keep=True)

    program = a.run(f"qplink run cm-transcript lifetimes {a.ip}", user="alice", **SANITIZED)

    seen = read("own", program)
    assert seen["own.given_up.accept"] == "EINVAL"
    assert seen["own.given_up.multicast"] == "EOPNOTSUPP"
    assert seen["own.notify.again"] == "EISCONN"
    assert seen["own.broken_qp.event"].endswith("CONNECT_ERROR -22, REJECTED 28")
    assert "qplink: the librdmacm program's QP did not move to RTR" in program.stderr
    assert seen["own.late.data"].startswith("CONNECT_REQUEST 56 'again'")
    assert seen["own.fork.data"].endswith("REJECTED 148 'parent'")
    assert seen["own.signal.read"] == "EINTR"
    assert "own.abandoned.read" not in seen
