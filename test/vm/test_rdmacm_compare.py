# SPDX-License-Identifier: BSD-2-Clause
"""One program's transcript over the real librdmacm and over the preload."""

import pytest

from lab import CHECKOUT
from support.transcript import RESOLVED, play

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
}
# These differ in the same way on every connection.
EVERYWHERE = {"min_rnr_timer": ("0", "12")}


@pytest.fixture(scope="module")
def kernel(a, b):
    return play(a, b, "")


@pytest.mark.parametrize("transport", ["ud", "tcp"])
def test_transcripts_differ_only_as_documented(a, b, kernel, transport):
    for host in (a, b):
        host.daemon({"network.transport": transport}, keep=True)

    ours = play(a, b, "qplink run")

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
