# SPDX-License-Identifier: BSD-2-Clause
"""A host that is a QEMU guest, with the kernel's own RDMA stack."""

import json
import re
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lab import CHECKOUT, USERS, Host, LabError, Unmet
from lab.agent import Agent
from lab.journal import Journal
from lab.staging import binaries
from lab.waiting import TIMEOUT

from .kernel import GUEST_FILES, Image
from .machine import Machine, connect

BOOT_TIMEOUT = 300
OOPS = re.compile(r"\bBUG:|kernel BUG|\bOops\b|Kernel panic")


class Guest(Host):
    def __init__(self, machine: Machine, image: Image, journal: Journal) -> None:
        super().__init__(machine.number, journal)
        self.machine = machine
        self._image = image
        self._staged: set[str] = set()
        self._console_read = 0
        self._killed = False
        self._first_state: list[object] = []

    def attach(self) -> None:
        """Takes over the guest if it runs and is sound, and boots it otherwise."""
        if self.machine.runs(self._image):
            with suppress(LabError, Unmet):
                self._console_read = self.machine.console.stat().st_size
                self.machine.resume()
                self._connect(TIMEOUT)
                return
        self.reboot()

    def detach(self) -> None:
        if hasattr(self, "agent"):
            self.agent.close()

    def _connect(self, timeout: float) -> None:
        self.agent = Agent(self.name, connect(self.machine.agent_socket))
        self._staged.clear()
        self._killed = False
        self.agent.call("exists", "/", timeout=timeout)
        self.agent.call("clock", *divmod(time.time_ns(), 10**9))
        self.kill_strays()
        self._notice_new_packages()
        self.reset()

    def _notice_new_packages(self) -> None:
        stamp, now = "/opt/lab/packages", str(Path("/var/lib/dpkg/status").stat().st_mtime_ns)
        if self.exists(stamp) and self.read(stamp) != now:
            self.refresh()
        self.store(stamp, now)

    def refresh(self) -> None:
        """Forgets what the guest has cached of the build machine's files."""
        self.store("/proc/sys/vm/drop_caches", "3")

    def reset(self) -> None:
        """Restores the network and rxe0, and empties /tmp. No process may hold a device."""
        self.store("/opt/lab/reset.sh", (GUEST_FILES / "reset.sh").read_bytes())
        self.run(["sh", "/opt/lab/reset.sh", self.ip, self.ip6, CHECKOUT], build=None)
        self._first_state = self._network_state()

    def _network_state(self) -> list[object]:
        gids = "/sys/class/infiniband/rxe0/ports/1/gids"
        files = ["/proc/net/route", "/proc/net/if_inet6", "/sys/class/net/eth0/mtu", f"{gids}/1"]
        return [
            *(self.listdir(f"/sys/class/{kind}") for kind in ("net", "infiniband")),
            *(sorted(self.read(path).splitlines()) for path in files if self.exists(path)),
        ]

    def reset_if_changed(self) -> None:
        """Keeps what one module has left of links, addresses or devices from the next."""
        if self.is_up and self.machine.init == "agent":
            if self._network_state() != self._first_state:
                self.reset()

    def kill_strays(self) -> None:
        """Ends every process in the guest, unless systemd looks after it."""
        if self.is_up and self.machine.init == "agent":
            with suppress(ProcessLookupError):
                self.agent.call("kill", -1, int(signal.SIGKILL))

    def kill(self) -> None:
        self.journal.note(self.name, "loses power")
        self._killed = True
        self.machine.power_off()
        self.detach()

    def reboot(self) -> None:
        self.kill()
        self._console_read = 0
        try:
            self.machine.power_on(self._image)
            self._connect(BOOT_TIMEOUT)
        except (LabError, Unmet, OSError) as error:
            self.machine.power_off()
            console = "\n".join(self._read_console()[-40:])
            raise LabError(f"guest {self.name} did not boot: {error}\n{console}") from None

    @contextmanager
    def frozen(self) -> Iterator[None]:
        self.journal.note(self.name, "freezes")
        self.machine.pause()
        try:
            yield
        finally:
            if self.machine.is_alive():
                self.machine.resume()
                self.journal.note(self.name, "thaws")

    def _read_console(self) -> list[str]:
        with suppress(FileNotFoundError), self.machine.console.open("rb") as console:
            console.seek(self._console_read)
            text = console.read().decode(errors="replace")
            self._console_read = console.tell()
            return text.splitlines()
        return []

    def check_health(self) -> None:
        """Fails if the kernel has crashed since the last check."""
        lines = self._read_console()
        for line in lines:
            self.journal.note(self.name, f"kernel: {line}")
        if crash := next(filter(OOPS.search, lines), None):
            self.kill()
            raise Unmet(f"the kernel of guest {self.name} crashed: {crash}")
        if not self.is_up and not self._killed:
            self.kill()
            raise Unmet(f"guest {self.name} stopped answering")

    def has_device(self, name: str = "rxe0") -> bool:
        return self.exists(f"/sys/class/infiniband/{name}")

    def add_device(self, name: str = "rxe0", link: str = "eth0") -> None:
        self.sh(f"rdma link add {name} type rxe netdev {link}; chmod 666 /dev/infiniband/*")

    def remove_device(self, name: str = "rxe0") -> None:
        """Blocks while any process holds the device open."""
        if self.has_device(name):
            self.run(["rdma", "link", "delete", name])

    def _user_id(self, user: str) -> int:
        """As boot/init.sh creates them."""
        return USERS[user]

    def _stage(self, build: str) -> str:
        root = f"/opt/lab/{build}"
        if build not in self._staged:
            self._copy_build(build, root)
            self._staged.add(build)
        return root

    def _copy_build(self, build: str, root: str) -> None:
        """Brings the copy in the guest's memory up to date, touching only what differs."""
        record = f"{root}/manifest"
        wanted = {
            name: [f"/host{path}", str(path.stat().st_mtime_ns)]
            for name, path in binaries(build).items()
        }
        present = json.loads(self.read(record)) if self.exists(record) else {}
        if wanted == present:
            return
        for name in present.keys() - wanted.keys():
            self.remove(f"{root}/{name}")
        # Should the copy be cut short, the next run must trust none of the files that it touched.
        unchanged = {name: source for name, source in wanted.items() if present.get(name) == source}
        self.store(record, json.dumps(unchanged))
        for kind in ("bin", "lib"):
            self.mkdir(f"{root}/{kind}")
            sources = [
                wanted[name][0] for name in wanted.keys() - unchanged if name.startswith(kind)
            ]
            if sources:
                self.run(["busybox", "cp", "-fp", *sources, f"{root}/{kind}"], build=None)
        self.store(record, json.dumps(wanted))
