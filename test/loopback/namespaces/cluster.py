# SPDX-License-Identifier: BSD-2-Clause
"""What a set of loopback hosts shares: a user namespace, a bridge and the model."""

from __future__ import annotations

import resource
import subprocess
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from lab import LabError
from lab.journal import Journal
from lab.system import SYSTEM_PATH
from model import Model, Network

from .host import LoopbackHost

SWITCH = "ip link add switch up mtu 9216 type bridge && echo ready && exec cat"


class Cluster(ExitStack):
    """Use it in a `with` block. Its processes all end when this one does."""

    def __init__(self, build: str) -> None:
        super().__init__()
        self.build = build
        self.journal = Journal()
        self.hosts: list[LoopbackHost] = []
        self._networks: dict[str, Network] = {}
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))
        self._switch = self.enter_context(
            subprocess.Popen(
                ["unshare", "--map-root-user", "--net", "sh", "-c", SWITCH],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={"PATH": SYSTEM_PATH},
                text=True,
            )
        )
        assert self._switch.stdout
        if (answer := self._switch.stdout.readline().strip()) != "ready":
            self.close()
            raise LabError(f"the loopback tests need unprivileged user namespaces: {answer}")
        self.folder = Path(self.enter_context(TemporaryDirectory(prefix="qplink-")))
        self.model = Model()
        self.callback(self.model.close)

    def add_host(self) -> LoopbackHost:
        """Boots a further host, with rxe0 on eth0."""
        host = LoopbackHost(self, len(self.hosts) + 1)
        self.hosts.append(host)
        self.callback(host.kill)
        host.reboot()
        return host

    def network(self, name: str) -> Network:
        """The model's network of that name."""
        return self._networks.setdefault(name, Network(name))

    def entering(self, *command: object) -> list[str]:
        """The command line that runs `command` beside the bridge."""
        target = f"--target={self._switch.pid}"
        return ["nsenter", target, "--user", "--net", "--preserve-credentials", *map(str, command)]

    def ip(self, arguments: str) -> None:
        command = self.entering("ip", *arguments.split())
        subprocess.run(command, check=True, env={"PATH": SYSTEM_PATH})
