# SPDX-License-Identifier: BSD-2-Clause
"""A host that is a set of namespaces, with model adapters.

IP traffic crosses a real bridge, and RDMA traffic crosses the model. So each change to the
network is made twice: first in the model, which a daemon asks as soon as the kernel tells it of
the change, and then in the kernel.
"""

from __future__ import annotations

import re
import shutil
import signal
import socket
import subprocess
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from lab import CHECKOUT, EVERYTHING, ROCE, UD_PACKETS, Host, Unmet
from lab.agent import Agent
from lab.staging import binaries
from lab.system import SYSTEM_PATH
from model import RXE, Device, Interface, Port, Profile
from model.server import Request
from model.verbs import LinkLayer, QpType

if TYPE_CHECKING:
    from .cluster import Cluster

INIT = Path(__file__).with_name("init.sh")
FOLDERS = ("dev/pts", "dev/shm", "sys/class", "run/qplink", "tmp")
NAMESPACES = ("--net", "--mount", "--uts", "--pid", "--mount-proc", "--kill-child")
SANITIZERS = {
    # The model's preload stands before ASan, and passes on whatever is not meant for it.
    "ASAN_OPTIONS": "verify_asan_link_order=0",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "TSAN_OPTIONS": "halt_on_error=1",
}
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING): \w+Sanitizer|: runtime error: ")

_boots = count()


class LoopbackHost(Host):
    """It has one user, who is root there: `user=` only names a process's role."""

    def __init__(self, cluster: Cluster, number: int) -> None:
        super().__init__(number, cluster.journal)
        self.cluster = cluster
        self.model = cluster.model
        self.usual_build = cluster.build
        self.devices: dict[str, Device] = {}
        self._interfaces: dict[str, Interface] = {}
        self._init: subprocess.Popen[bytes] | None = None
        self._root = cluster.folder
        self._switch_port = ""

    def reboot(self) -> None:
        self.kill()
        # The kernel takes its time to remove the last boot's port.
        self._switch_port = f"port{next(_boots)}"
        self._root = root = self.cluster.folder / self._switch_port
        for folder in FOLDERS:
            (root / folder).mkdir(parents=True)
        (root / "boot_id").write_text(f"{uuid.uuid4()}\n")
        (root / "hosts").write_text(
            "127.0.0.1 localhost\n::1 localhost\n192.0.2.1 a\n192.0.2.2 b\n"
        )
        ours, theirs = socket.socketpair()
        init = [INIT, self.name, root, CHECKOUT, binaries("plain")["bin/agent"]]
        with theirs:
            command = self.cluster.entering("unshare", *NAMESPACES, *init)
            self._init = subprocess.Popen(command, stdin=theirs.fileno(), env={"PATH": SYSTEM_PATH})
        self.agent = Agent(self.name, ours)
        self.agent.call("exists", "/")
        eth0 = f"name eth0 address 52:54:00:00:00:{self.number:02x} netns {self._init.pid}"
        port = f"{self._switch_port} up mtu 9216 master switch"
        self.cluster.ip(f"link add {port} type veth peer {eth0}")
        network = f"""link set lo up
            link set eth0 mtu 1500 up
            address add {self.ip}/24 dev eth0
            address add {self.ip6}/64 dev eth0 nodad"""
        self.run("ip -batch -", stdin=network + "\n", build=None)
        self.add_device()

    def kill(self) -> None:
        if not self._init:
            return
        self.journal.note(self.name, "loses power")
        # The host is cut off first, so that its closing sockets tell nobody.
        self.cluster.ip(f"link set {self._switch_port} nomaster")
        with self.model.lock:
            for port in self._ports():
                port.loss = 1
        # The agent ends with its socket, and the kernel then ends the rest of the namespace.
        self.agent.close()
        self._init.wait()
        self._init = None
        for name in list(self.devices):
            self.remove_device(name)
        self._interfaces.clear()
        shutil.rmtree(self._root)

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Unlike a guest's, its clock goes on."""
        self.journal.note(self.name, "freezes")
        agent = self.agent
        self.cluster.ip(f"link set {self._switch_port} nomaster")
        self._signal_all(signal.SIGSTOP)
        try:
            with self._dropping(), self._losing(1):
                yield
        finally:
            if agent.connected:
                self.cluster.ip(f"link set {self._switch_port} master switch")
                self._signal_all(signal.SIGCONT)
                self.journal.note(self.name, "thaws")

    def _signal_all(self, number: int) -> None:
        """The agent is process 1 of the host's own PID namespace, so this reaches no other."""
        with suppress(ProcessLookupError):
            self.agent.call("kill", -1, int(number))

    def check_health(self) -> None:
        """Fails if the model has crashed, or a sanitizer has reported in any process."""
        crash, self.model.crash = self.model.crash, None
        if crash:
            raise crash
        if report := next(filter(SANITIZER_REPORT.search, self.journal.lines()), None):
            raise Unmet(report)

    def _user_id(self, user: str) -> int:
        return 0

    def _stage(self, build: str) -> str:
        folder = self._root / "run/lab" / build
        with self.model.lock:
            for name, path in () if folder.exists() else binaries(build).items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).symlink_to(path)
        return f"/run/lab/{build}"

    def _adjust_environment(self, variables: dict[str, object]) -> None:
        preloads = f"{variables.get('LD_PRELOAD', '')} {binaries('plain')['lib/model-verbs.so']}"
        variables["LD_PRELOAD"] = preloads.strip()
        for name, options in SANITIZERS.items():
            variables[name] = f"{options}:{variables.get(name, '')}"

    def intercept(
        self, operation: str, error: int | None = None, **fields: int
    ) -> AbstractContextManager[list[Request]]:
        """Meanwhile such verbs calls fail with `error`, or without one do not return."""
        return self.model.intercept(self.name, operation, error, **fields)

    def calls(self, operation: str) -> int:
        """How often this host's processes have made a verbs call."""
        return self.model.calls[self.name, operation]

    def has_device(self, name: str = "rxe0") -> bool:
        return name in self.devices

    def add_device(
        self,
        name: str = "rxe0",
        link: str = "eth0",
        profile: Profile = RXE,
        prepare: Callable[[Port], object] | None = None,
    ) -> None:
        """Its port is on the model's network `link`, which for RoCE is also the interface."""
        is_roce = profile.link_layer == LinkLayer.ETHERNET
        device = self.devices[name] = Device(self.name, name, profile)
        interface, addresses = self._follow_interface(link) if is_roce else (None, [])
        with self.model.lock:
            port = Port(device, self.cluster.network(link), interface)
            for address in addresses:
                port.add_address(address)
            if prepare:
                prepare(port)
        self.model.plug(device, self._root)

    def _follow_interface(self, link: str) -> tuple[Interface, list[str]]:
        state = self.link(link)
        mac = int(state["address"].replace(":", ""), 16)
        interface = self._interfaces[link] = Interface(state["ifindex"], mac, state["mtu"])
        return interface, [
            each["local"] for each in state["addr_info"] if each["scope"] == "global"
        ]

    @contextmanager
    def adapter(
        self,
        profile: Profile,
        name: str = "hca0",
        subnet: str = "fabric",
        prepare: Callable[[Port], object] | None = None,
    ) -> Iterator[Port]:
        """Meanwhile this is the host's only device. Processes started in the block end with it."""
        self.remove_device()
        is_roce = profile.link_layer == LinkLayer.ETHERNET
        self.add_device(name, "eth0" if is_roce else subnet, profile, prepare)
        try:
            with self.scope():
                yield self.devices[name].ports[0]
        finally:
            self.remove_device(name)
            self.add_device()

    def remove_device(self, name: str = "rxe0") -> None:
        """Unlike on a guest, it does not wait for the processes that hold the device."""
        if self.has_device(name):
            self.model.unplug(self.devices.pop(name))

    def _ports(self, link: str | None = None) -> list[Port]:
        ports = [port for device in self.devices.values() for port in device.ports]
        return [p for p in ports if not link or p.interface is self._interfaces.get(link)]

    @contextmanager
    def _dropping(
        self, types: Collection[QpType] = tuple(QpType), link: str | None = None
    ) -> Iterator[None]:
        ports = self._ports(link)
        for port in ports:
            port.drops.update(types)
        try:
            yield
        finally:
            for port in ports:
                port.drops.subtract(types)

    @contextmanager
    def _losing(self, share: float, link: str | None = None) -> Iterator[None]:
        before = {port: port.loss for port in self._ports(link)}
        for port in before:
            port.loss = share
        try:
            yield
        finally:
            for port, loss in before.items():
                port.loss = loss

    @contextmanager
    def drop(self, match: str = EVERYTHING, link: str | None = None) -> Iterator[None]:
        """RDMA traffic fits only EVERYTHING, ROCE and UD_PACKETS."""
        types = {EVERYTHING: tuple(QpType), ROCE: tuple(QpType), UD_PACKETS: (QpType.UD,)}
        with super().drop(match, link), self._dropping(types.get(match, ()), link):
            yield

    def netem(self, rule: str, link: str = "eth0") -> AbstractContextManager[None]:
        raise NotImplementedError("the model has no queue to impair: use the guests")

    @contextmanager
    def mtu(self, size: int, link: str = "eth0") -> Iterator[None]:
        interface = self._interfaces[link]
        before, interface.mtu = interface.mtu, size
        with super().mtu(size, link):
            try:
                yield
            finally:
                interface.mtu = before

    def _set_address(self, prefix: str, link: str, present: bool) -> None:
        with self.model.lock:
            for port in self._ports(link):
                if present:
                    port.add_address(prefix.partition("/")[0])
                else:
                    port.remove_address(prefix.partition("/")[0])

    @contextmanager
    def address(self, prefix: str, link: str = "eth0") -> Iterator[None]:
        self._set_address(prefix, link, True)
        with super().address(prefix, link):
            try:
                yield
            finally:
                self._set_address(prefix, link, False)

    @contextmanager
    def without_address(self, prefix: str, link: str = "eth0") -> Iterator[None]:
        self._set_address(prefix, link, False)
        with super().without_address(prefix, link):
            try:
                yield
            finally:
                self._set_address(prefix, link, True)
