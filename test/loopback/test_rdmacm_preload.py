# SPDX-License-Identifier: BSD-2-Clause
"""A librdmacm program over the preload. The guests compare the same one with the kernel's CM."""

import pytest

from model.profiles import MLX5_ROCE
from support import wait_for_status
from support.transcript import RESOLVED, play, read


@pytest.mark.parametrize("transport", ["tcp", "ud"])
def test_a_program_connects_is_rejected_and_gets_safe_depths(a, b, transport):
    for host in (a, b):
        host.daemon({"network.transport": transport})

    seen = play(a, b, "qplink run")

    assert seen["caller.reject.data"] == "REJECTED 148 'go away'"
    assert seen["caller.no_listener.event"] == f"{RESOLVED}, REJECTED 8"
    assert seen["caller.shallow_listener.rd_out"] == seen["listener.greedy_listener.rd_out"] == "2"
    assert seen["calls.bind.taken"] == "EADDRINUSE"


@pytest.mark.not_under_tsan("it cannot start threads in a forked child")
@pytest.mark.soft_roce
def test_ids_and_channels_end_safely(a):
    """The program checks the order of events itself."""
    a.daemon({"network.transport": "tcp"})

    program = a.run(f"qplink run cm-transcript lifetimes {a.ip}", user="alice")

    seen = read("own", program)
    assert seen["own.given_up.accept"] == "EINVAL"
    assert seen["own.given_up.multicast"] == "EINVAL"
    assert seen["own.notify.again"] == "EISCONN"
    assert seen["own.broken_qp.event"].endswith("CONNECT_ERROR -22, REJECTED 28")
    assert "qplink: the librdmacm program's QP did not move to RTR" in program.stderr
    assert seen["own.late.data"].startswith("CONNECT_REQUEST 56 'again'")
    assert seen["own.fork.data"].endswith("REJECTED 148 'parent'")
    assert seen["own.signal.read"] == "EINTR"
    assert "own.abandoned.read" not in seen


@pytest.mark.not_under_tsan("its runtime cannot be preloaded into a program built without it")
def test_an_xrc_program_runs_on_the_model_of_mlx5(a, b):
    with a.adapter(MLX5_ROCE), b.adapter(MLX5_ROCE):
        a.daemon(), b.daemon()
        server = b.start("qplink run rdma_xserver -c x")
        wait_for_status(b, listeners=1)

        assert "end 0" in a.run(f"qplink run rdma_xclient -c x -s {b.ip}").stdout
        assert server.wait() == 0


def test_the_cq_of_an_xrc_srq_goes_with_it(a):
    with a.adapter(MLX5_ROCE):
        a.daemon()
        program = a.run(f"qplink run cm-transcript xrc {a.ip}")
        assert read("own", program) == {"own.xrc.has_cq": "1, 0"}


def test_any_port_means_one_that_is_not_reserved(a):
    """Three fifths of the ephemeral ports are another user's."""
    a.daemon({"security.reserve": "3*:4242, 4*:4242"})
    for _ in range(4):
        program = a.run(f"qplink run cm-transcript calls {a.ip}", user="alice")
        assert read("calls", program)["calls.bind.freed"] == "ok"


def test_cm_without_the_kernels_module_is_refused_by_name(a, b):
    a.daemon()
    failure = a.run(f"qplink ping {b.ip} 7174 --transport cm --json", status=1).expect("failed")
    assert "load the module rdma_ucm" in failure["message"]
