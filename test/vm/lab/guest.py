# SPDX-License-Identifier: BSD-2-Clause
"""A running guest: its life, its processes and its files."""

import re
import shlex
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from . import staging
from .agent import CHUNK, Agent
from .errors import LabError, Unmet
from .journal import Journal
from .kernel import GUEST_FILES, Image
from .machine import Machine
from .process import Process
from .waiting import TIMEOUT

Command = str | Sequence[object]

# As boot/init.sh creates them.
USERS = {"root": 0, "qplink": 60901, "alice": 60902, "bob": 60903}
SYSTEM_PATH = "/usr/bin:/usr/sbin:/usr/local/bin:/usr/local/sbin"
BOOT_TIMEOUT = 300
OOPS = re.compile(r"\bBUG:|kernel BUG|\bOops\b|Kernel panic")


class Guest:
    agent: Agent

    def __init__(self, machine: Machine, image: Image, journal: Journal) -> None:
        self.name = machine.name
        self.ip = f"192.0.2.{machine.number}"
        self.ip6 = f"fd00:2::{machine.number}"
        self.journal = journal
        self.machine = machine
        self._image = image
        self._scopes = [ExitStack()]
        self._staged: set[str] = set()
        self._console_read = 0
        self._killed = False
        self._first_state: list[object] = []

    def __repr__(self) -> str:
        return f"<host {self.name}>"

    @property
    def is_up(self) -> bool:
        return hasattr(self, "agent") and self.agent.connected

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
        self.agent = Agent(self.machine)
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
        self.run(["sh", "/opt/lab/reset.sh", self.ip, self.ip6, staging.CHECKOUT], build=None)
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
        """Cuts the power."""
        self.journal.note(self.name, "loses power")
        self._killed = True
        self.machine.power_off()
        self.detach()

    def reboot(self) -> None:
        """Cuts the power and boots afresh."""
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
        """Stops the whole guest: its peer meets total silence."""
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

    def check_kernel(self) -> None:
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

    def open_scope(self) -> None:
        """What starts from now on ends with the matching `close_scope`."""
        self._scopes.append(ExitStack())

    def close_scope(self) -> None:
        self._scopes.pop().close()

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Ends, on exit, what was started in the block."""
        self.open_scope()
        try:
            yield
        finally:
            self.close_scope()

    def defer(self, undo: Callable[[], object]) -> None:
        """Calls `undo` when the current scope ends, unless the guest has gone down since."""
        agent = self.agent
        self._scopes[-1].callback(lambda: undo() if agent.connected else None)

    def spawn(
        self,
        command: Command,
        *,
        user: str = "root",
        env: Mapping[str, object] | None = None,
        cwd: str = "/tmp",
        build: str | None = "plain",
    ) -> Process:
        """Like `start`, but the caller must end the process."""
        variables: dict[str, object] = {"PATH": SYSTEM_PATH, "HOME": "/tmp", "USER": user}
        if build:
            root = self._stage(build)
            variables |= {"PATH": f"{root}/bin:{SYSTEM_PATH}", "LD_LIBRARY_PATH": f"{root}/lib"}
        variables |= env or {}
        argv = shlex.split(command) if isinstance(command, str) else [str(w) for w in command]
        assignments = [f"{name}={value}" for name, value in variables.items()]
        return Process(self, argv, [USERS[user], cwd, str(variables["PATH"]), *assignments])

    def start(self, command: Command, **options: Any) -> Process:
        """Starts a process, with no shell, that lives until the end of the test at most."""
        process = self.spawn(command, **options)
        self.defer(process.kill)
        return process

    def run(
        self,
        command: Command,
        *,
        status: int | None = 0,
        stdin: str | bytes = b"",
        timeout: float = TIMEOUT,
        **options: Any,
    ) -> Process:
        """Runs a process to its end, which must have `status` unless that is None."""
        __tracebackhide__ = True
        process = self.start(command, **options)
        with suppress(ProcessLookupError, BrokenPipeError):
            process.write(_to_bytes(stdin))
        process.close_stdin()
        if process.wait(timeout) != status and status is not None:
            raise process.unmet(f"ended with status {process.status}, not {status}")
        return process

    def sh(self, script: str, **options: Any) -> Process:
        """Like `run`, through `sh -e`."""
        __tracebackhide__ = True
        return self.run(["sh", "-ec", script], **options)

    def _stage(self, build: str) -> str:
        if build not in self._staged:
            staging.stage(self, build)
            self._staged.add(build)
        return staging.prefix(build)

    def library(self, name: str, build: str = "plain") -> str:
        """The path of a built library, as for LD_PRELOAD."""
        path = f"{self._stage(build)}/lib/{name}"
        if not self.exists(path):
            raise LabError(f"{staging.build_folder(build)} has no {name}")
        return path

    def read_bytes(self, path: str) -> bytes:
        data = b""
        while chunk := self.agent.call("read", path, len(data))[1]:
            data += chunk
        return data

    def read(self, path: str) -> str:
        return self.read_bytes(path).decode()

    def store(self, path: str, content: str | bytes, mode: int = -1, user: str = "") -> None:
        """Writes a file, and the folders above it, for good."""
        data = _to_bytes(content)
        self.mkdir(str(PurePosixPath(path).parent))
        for start in range(0, len(data) or 1, CHUNK):
            chunk = data[start:][:CHUNK]
            self.agent.call("write", path, start, chunk, mode, USERS[user] if user else -1)

    def write(self, path: str, content: str | bytes, mode: int = -1, user: str = "") -> str:
        """Writes a file that gets its old content back, or vanishes, when the test ends."""
        if self.exists(path):
            old = self.read_bytes(path)
            self.defer(lambda: self.store(path, old))
        else:
            self.defer(lambda: self.remove(path))
        self.store(path, content, mode, user)
        return path

    def exists(self, path: str) -> bool:
        return bool(self.agent.call("exists", path)[0])

    def mkdir(self, path: str) -> None:
        if not self.exists(path):
            self.mkdir(str(PurePosixPath(path).parent))
            self.agent.call("mkdir", path)

    def remove(self, path: str) -> None:
        """Removes a file or an empty folder, if it is there."""
        with suppress(FileNotFoundError):
            self.agent.call("remove", path)

    def listdir(self, path: str) -> list[str]:
        names: list[str] = []
        while data := self.agent.call("list", path, len(names))[1]:
            names += data.decode().split("\0")[:-1]
        return sorted(set(names) - {".", ".."})


def _to_bytes(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content
