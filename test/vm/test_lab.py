# SPDX-License-Identifier: BSD-2-Clause
"""The harness itself, on real guests."""

import signal

import pytest
from lab import CHECKOUT, ROCE, TCP, Unmet, wait_until

BOOT_ID = "/proc/sys/kernel/random/boot_id"


def pingpong(server, client, *options, address=None, timeout=30):
    command = ["ibv_rc_pingpong", "-g", 1, "-n", 5, *options]
    with server.start(command, user="alice") as listener:
        server.wait_for_port(18515)
        caller = client.run([*command, address or server.ip], user="bob", timeout=timeout)
        assert "5 iters" in caller.stdout
        assert listener.wait() == 0


def test_rdma_crosses_the_pair(a, b):
    pingpong(a, b)


def test_process_input_events_and_signals(a):
    cat = a.start("cat", user="alice")
    cat.send('{"event": "x", "n": 1}\n{"event": "x", "n": 2}')
    assert cat.expect("x", n=2)["n"] == 2
    assert cat.expect("x")["n"] == 1
    with pytest.raises(Unmet, match="gave no event"):
        cat.expect("x", timeout=0.05)
    assert cat.descriptors() == 3
    assert cat.rss() > 0
    cat.signal(signal.SIGTERM)
    assert cat.wait() == -signal.SIGTERM


def test_status_user_and_limits(a):
    assert a.sh("id -un; ulimit -l", user="bob").stdout == "bob\nunlimited\n"
    with pytest.raises(Unmet, match="(?s)status 127.*cannot run no-such-program"):
        a.run("no-such-program")


def test_a_scope_ends_its_processes_and_files(a):
    data = bytes(range(256)) * 600
    with a.scope():
        child = a.start(["sh", "-c", "sleep 100 & echo $!; wait"]).expect_line(r"\d+")[0]
        path = a.write("/tmp/folder/file", data)
        assert a.read_bytes(path) == data
        assert a.run("cat", stdin=data).output() == data
    assert not a.exists(path)
    wait_until(lambda: not a.exists(f"/proc/{child}"))


def test_the_checkout_is_visible(a):
    assert a.read(f"{CHECKOUT}/LICENSE") == (CHECKOUT / "LICENSE").read_text()


@pytest.mark.parametrize(
    "fault",
    [
        lambda host: host.drop(),
        lambda host: host.netem("loss 100%"),
        lambda host: host.frozen(),
        lambda host: host.without_address(f"{host.ip6}/64"),
    ],
    ids=["drop", "netem", "frozen", "address"],
)
def test_a_fault_cuts_the_link_and_undoes_itself(a, b, fault):
    with fault(b):
        a.run(f"busybox ping -c 1 -W 1 {b.ip6}", status=1)
    wait_until(lambda: a.run(f"busybox ping -c 1 -W 1 {b.ip6}", status=None).status == 0)


def test_drops_leave_other_traffic_alone(a, b):
    with b.drop(ROCE), b.drop(TCP):
        a.run(f"busybox ping -c 1 {b.ip}")


def test_mtu_reaches_the_device(a):
    with a.mtu(9000):
        assert "active_mtu:\t\t4096" in a.run("ibv_devinfo").stdout
    assert "active_mtu:\t\t1024" in a.run("ibv_devinfo").stdout


def test_a_second_device_reaches_the_peer(a, b):
    with a.second_device("198.51.100.1/24") as name, b.second_device("198.51.100.2/24"):
        pingpong(a, b, "-d", name, address="198.51.100.1")
    assert a.listdir("/sys/class/infiniband") == ["rxe0"]


def test_a_built_preload_is_staged(a):
    preload = a.library("lid-adapter.so")
    assert preload in a.run("cat /proc/self/maps", env={"LD_PRELOAD": preload}).stdout


def test_a_device_comes_back(a):
    with a.without_device():
        assert a.listdir("/sys/class/infiniband") == []
    assert "rxe0" in a.run("ibv_devinfo", user="alice").stdout


def test_a_kernel_crash_is_noticed_and_the_guest_reboots(a, b):
    before = b.read(BOOT_ID)
    sleeper = b.start("sleep 100")
    b.start(["sh", "-c", "read _; echo c >/proc/sysrq-trigger"]).send("")
    wait_until(lambda: not b.is_up)
    with pytest.raises(Unmet, match="Kernel panic"):
        b.check_health()
    b.reboot()
    assert b.read(BOOT_ID) != before
    assert not sleeper.running
    pingpong(b, a)
