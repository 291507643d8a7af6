# SPDX-License-Identifier: BSD-2-Clause
"""Connections that succeed: their QPs, their data and their private data."""

import errno
from random import randbytes

import pytest

from lab import wait_until
from support import Failure, Puppet, connect

pytestmark = pytest.mark.soft_roce

DATA_MAX = {"tcp": 4096, "ud": 512}


def check_rc(caller, acceptor):
    for ours, theirs in ((caller, acceptor), (acceptor, caller)):
        ours.check_write(theirs)
        ours.check_read(theirs)
        ours.check_atomics(theirs)


def test_rc_carries_send_write_read_and_atomics(client, listener, transport):
    caller, acceptor = connect(client, listener, memory=5000)
    ours, theirs = caller.qp, acceptor.qp
    assert (ours.dest_qp_num, ours.rq_psn) == (theirs.qpn, theirs.sq_psn)
    assert (theirs.dest_qp_num, theirs.rq_psn) == (ours.qpn, ours.sq_psn)
    assert caller.info.transport == acceptor.info.transport == transport
    check_rc(caller, acceptor)
    assert connect(client, listener)[0].qp.sq_psn != ours.sq_psn


def test_uc_carries_send_and_write(client, listener, b):
    caller = client.resolve(b.ip).create_qp(type="uc", memory=5000).connect(listener.service)
    acceptor = listener.request().create_qp(memory=5000).accept(blocking=True)
    assert caller.ready().qp.type == acceptor.qp.type == "uc"
    caller.check_write(acceptor)
    acceptor.check_write(caller)


def test_two_processes_of_one_host(ends, listener, b, transport):
    neighbour = Puppet(b, "alice", transport=transport)
    check_rc(*connect(neighbour, listener))
    connect(neighbour, listener, address="localhost")[0].ping()
    caller, acceptor = connect(neighbour, listener, type="uc")
    caller.check_write(acceptor)


def test_ipv6(client, listener, a, b):
    caller, acceptor = connect(client, listener, address=b.ip6)
    assert (caller.qp.dgid, acceptor.qp.dgid) == (b.ip6, a.ip6)
    caller.check_read(acceptor)


def test_each_end_gets_the_attributes_that_it_asks_for(client, listener):
    # Soft-RoCE keeps no SL, and reports the hop limit of the route.
    ask = dict(retry_cnt=3, rnr_retry=0, min_rnr_timer=5, traffic_class=32)
    grant = dict(retry_cnt=0, rnr_retry=4, min_rnr_timer=0, traffic_class=64)
    caller, acceptor = connect(
        client, listener, {**ask, "ack_timeout": 19}, {**grant, "ack_timeout": 20, "mtu": 512}
    )
    assert vars(caller.qp).items() >= {**ask, "timeout": 19, "mtu": 512}.items()
    assert vars(acceptor.qp).items() >= {**grant, "timeout": 20, "mtu": 512}.items()
    caller.check_write(acceptor)


def test_a_manual_connection_is_never_touched(client, listener, b):
    caller = client.resolve(b.ip).create_qp(qp="manual").connect(listener.service, rd_out=16)
    acceptor = listener.request().create_qp(qp="manual").accept(rd_in=2)
    for end in (acceptor, caller):
        end.expect("move")
        assert (end.qp.state, end.info.drive) == ("INIT", "manual")
        end.call("move")
        end.confirm()
    assert caller.ready().qp.max_rd_atomic == acceptor.ready().qp.max_dest_rd_atomic == 2
    caller.check_read(acceptor)

    caller.disconnect()
    acceptor.expect("disconnected", reason="peer_closed")
    assert caller.qp.state == acceptor.qp.state == "RTS"


def test_private_data_arrives_exactly(client, listener, transport):
    for size in (0, 1, DATA_MAX[transport]):
        request, accept, reject = (randbytes(size) for _ in range(3))
        caller, acceptor = connect(client, listener, {"data": request}, {"data": accept})
        assert (acceptor.info.data, caller.info.data) == (request, accept)

        caller = client.dial(listener)
        listener.request().reject(reject)
        caller.expect("failed", reason="rejected")
        assert caller.info.data == reject


def test_private_data_past_the_limit_is_an_error_and_loses_nothing(client, listener, b, transport):
    def refused(call, *args):
        with pytest.raises(Failure, match=str(DATA_MAX[transport])) as failure:
            call(*args, data=bytes(DATA_MAX[transport] + 1))
        assert failure.value.errno == errno.EMSGSIZE

    caller = client.resolve(b.ip).create_qp()
    refused(caller.connect, listener.service)
    caller.connect(listener.service)
    acceptor = listener.request()
    refused(acceptor.reject)
    refused(acceptor.accept)
    acceptor.accept().ready()
    caller.ready().ping()


@pytest.mark.guests_only("the model takes a descriptor for each call")
def test_bench_makes_a_thousand_connections_on_a_few_descriptors(ends, a, b, transport):
    def descriptors():
        return [daemon.descriptors() for daemon in ends.daemons.values()]

    b.start("qplink serve many --quiet --json", user="bob").expect("listening")
    before = descriptors()
    bench = a.start(
        f"qplink bench {b.ip} many --connections 1000 --transport {transport} --json", user="alice"
    )
    growth = []

    def finished():
        growth.extend(now - then for now, then in zip(descriptors(), before))
        return not bench.running

    wait_until(finished, "the end of the bench", timeout=80)
    bench.expect("bench", connections=1000, failed=0)
    assert bench.status == 0
    # A client's socket, its process and its verbs file, a channel, and a moment's look-up.
    assert max(growth) <= 6


def test_a_connection_is_found_by_its_qp_until_it_is_closed(client, listener):
    callers = [connect(client, listener)[0] for _ in range(2)]
    qpns = [caller.info.qpn for caller in callers]
    callers[0].close()

    assert [client.call("find_conn", qpn=qpn)["found"] for qpn in qpns] == [-1, callers[1].id]
    assert client.call("find_conn", qpn=qpns[1], device="rxe9")["found"] == -1
    assert client.call("default_device")["device"] == "rxe0"


@pytest.mark.parametrize("flag, op", [("no_write", "write"), ("no_atomic", "fetch_add")])
def test_remote_access_can_be_withheld(client, listener, flag, op):
    caller, acceptor = connect(client, listener, **{flag: True})
    caller.check_read(acceptor)
    assert caller.rdma(op, acceptor) != "success"
