# SPDX-License-Identifier: BSD-2-Clause
"""The processes and files of a host, reached through its agent."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import PurePosixPath
from typing import Any

from .agent import CHUNK, Agent
from .errors import LabError
from .journal import Journal
from .process import Process
from .staging import build_folder
from .waiting import TIMEOUT

Command = str | Sequence[object]

USERS = {"root": 0, "qplink": 60901, "alice": 60902, "bob": 60903}
SYSTEM_PATH = "/usr/bin:/usr/sbin:/usr/local/bin:/usr/local/sbin"


class System(ABC):
    agent: Agent
    # What a process gets when its test names no build.
    usual_build = "plain"

    def __init__(self, number: int, journal: Journal) -> None:
        self.number = number
        self.name = chr(ord("a") + number - 1)
        self.ip = f"192.0.2.{number}"
        self.ip6 = f"fd00:2::{number}"
        self.journal = journal
        self._scopes = [ExitStack()]

    def __repr__(self) -> str:
        return f"<host {self.name}>"

    @property
    def is_up(self) -> bool:
        return hasattr(self, "agent") and self.agent.connected

    @abstractmethod
    def _stage(self, build: str) -> str:
        """Returns the folder in the host that has a build's bin/ and lib/."""

    @abstractmethod
    def _user_id(self, user: str) -> int:
        ...

    def _adjust_environment(self, variables: dict[str, object]) -> None:
        """Has the last word on the environment of a process that may use RDMA."""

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
        """Calls `undo` when the current scope ends, unless the host has gone down since."""
        agent = self.agent
        self._scopes[-1].callback(lambda: undo() if agent.connected else None)

    def spawn(
        self,
        command: Command,
        *,
        user: str = "root",
        env: Mapping[str, object] | None = None,
        cwd: str = "/tmp",
        build: str | None = "usual",
    ) -> Process:
        """Like `start`, but the caller must end the process."""
        variables: dict[str, object] = {"PATH": SYSTEM_PATH, "HOME": "/tmp", "USER": user}
        if build:
            root = self._stage(self.usual_build if build == "usual" else build)
            variables |= {"PATH": f"{root}/bin:{SYSTEM_PATH}", "LD_LIBRARY_PATH": f"{root}/lib"}
        variables |= env or {}
        if build:
            self._adjust_environment(variables)
        argv = shlex.split(command) if isinstance(command, str) else [str(w) for w in command]
        assignments = [f"{name}={value}" for name, value in variables.items()]
        setup: list[str | int] = [self._user_id(user), cwd, str(variables["PATH"]), *assignments]
        return Process(self, argv, setup)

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

    def library(self, name: str, build: str = "plain") -> str:
        """The path of a built library, as for LD_PRELOAD."""
        path = f"{self._stage(build)}/lib/{name}"
        if not self.exists(path):
            raise LabError(f"{build_folder(build)} has no {name}")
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
        owner = self._user_id(user) if user else -1
        self.mkdir(str(PurePosixPath(path).parent))
        for start in range(0, len(data) or 1, CHUNK):
            chunk = data[start:][:CHUNK]
            self.agent.call("write", path, start, chunk, mode, owner)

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
