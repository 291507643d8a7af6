# SPDX-License-Identifier: BSD-2-Clause
"""One QEMU process. Its state lies in files, so that a later run can take it over."""

import json
import os
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

from lab.errors import LabError
from lab.waiting import wait_until

from .kernel import Image

KERNEL_OPTIONS = (
    "console=ttyS0 loglevel=5 oops=panic panic=-1 net.ifnames=0 systemd.show_status=0 "
    "no_timer_check cryptomgr.notests mitigations=off init_on_alloc=0"
)
# A guest with the counted clock does without these, so that it does the work of a real host.
SHORT_CUTS = (
    # Hardening and accounting, which are slow under emulation.
    "rcupdate.rcu_expedited=1 hardened_usercopy=off randomize_kstack_offset=off "
    "cgroup_disable=memory psi=0 audit=0 lsm=capability nowatchdog preempt=none "
    # QEMU reuses its translation of a library only at the same address.
    "nokaslr norandmaps"
)


def connect(path: Path) -> socket.socket:
    """Connects to one of QEMU's sockets."""
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(str(path))
    except OSError as error:
        connection.close()
        raise LabError(f"cannot reach {path}: {error}") from None
    return connection


class Machine:
    """Guest 1 or 2 of the pair whose files are in `folder`."""

    def __init__(self, folder: Path, number: int, init: str, counted: bool = False) -> None:
        self.number = number
        self.name = "ab"[number - 1]
        self.init = init
        self._counted = counted
        self._stem = folder / self.name
        self._peer_wire = folder / f"{'ba'[number - 1]}.wire"
        self._child: subprocess.Popen[bytes] | None = None
        self.console = self._file("console")
        self.agent_socket = self._file("agent")

    def _file(self, kind: str) -> Path:
        return self._stem.with_suffix(f".{kind}")

    def _command_line(self) -> str:
        """Empty unless the recorded process is still this guest."""
        try:
            line = Path(f"/proc/{int(self._file('pid').read_text())}/cmdline").read_text()
        except (OSError, ValueError):
            return ""
        return line if str(self.agent_socket) in line else ""

    def is_alive(self) -> bool:
        return bool(self._command_line())

    def runs(self, image: Image) -> bool:
        return self._command_line() == "\0".join([*self._arguments(image), ""])

    def _arguments(self, image: Image) -> list[str]:
        share = "local,path=/,security_model=none,readonly=on,multidevs=remap,mount_tag="
        kernel = KERNEL_OPTIONS if self._counted else f"{KERNEL_OPTIONS} {SHORT_CUTS}"
        options = [
            # With a thread per CPU, QEMU 7.2 crashes the guest while the kernel patches itself.
            ("-accel", "tcg,thread=single"),
            # Its cmpxchg16b can leave rubbish in the flags, which ends in a double fault.
            ("-cpu", "Westmere,-cx16"),
            ("-m", "2048"),
            ("-display", "none"),
            ("-kernel", str(image.kernel)),
            ("-initrd", str(image.initramfs)),
            ("-append", f"{kernel} lab_host={self.name} lab_init={self.init}"),
            ("-chardev", f"file,id=console,path={self.console},append=on"),
            ("-serial", "chardev:console"),
            ("-qmp", f"unix:{self._file('qmp')},server=on,wait=off"),
            ("-chardev", f"socket,id=agent,path={self.agent_socket},server=on,wait=off"),
            ("-device", "virtio-serial,max_ports=2"),
            ("-device", "virtserialport,chardev=agent"),
            (
                "-netdev",
                f"dgram,id=wire,local.type=unix,local.path={self._file('wire')},"
                f"remote.type=unix,remote.path={self._peer_wire}",
            ),
            ("-device", f"virtio-net-pci,netdev=wire,romfile=,mac=52:54:00:00:00:0{self.number}"),
            ("-virtfs", share + "cached"),
            ("-virtfs", share + "live"),
        ]
        if self._counted:
            # A nanosecond for each instruction, and a jump to the next timer when it is idle.
            options.append(("-icount", "shift=0,sleep=off"))
        words = [word for option in options for word in option]
        return ["qemu-system-x86_64", "-nodefaults", "-no-reboot", *words]

    def power_on(self, image: Image) -> None:
        self.power_off()
        self._stem.parent.mkdir(exist_ok=True)
        for kind in ("agent", "qmp", "wire", "console"):
            self._file(kind).unlink(missing_ok=True)
        with self.console.open("ab") as log:
            child = self._child = subprocess.Popen(
                self._arguments(image),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                start_new_session=True,
            )
        self._file("pid").write_text(str(child.pid))
        wait_until(lambda: self._file("wire").exists() or child.poll() is not None, "QEMU")

    def power_off(self) -> None:
        if self.is_alive():
            with suppress(ProcessLookupError):
                os.kill(int(self._file("pid").read_text()), signal.SIGKILL)
            wait_until(lambda: not self.is_alive(), "QEMU to end")
        if self._child:
            self._child.wait()

    def pause(self) -> None:
        """Stops the CPU. With the link down, packets are lost instead of stalling their sender."""
        self._control(("stop", {}), ("set_link", {"name": "wire", "up": False}))

    def resume(self) -> None:
        self._control(("set_link", {"name": "wire", "up": True}), ("cont", {}))

    def _control(self, *commands: tuple[str, dict[str, object]]) -> None:
        with connect(self._file("qmp")) as connection, connection.makefile("r") as lines:
            connection.settimeout(20)
            try:
                for name, arguments in (("qmp_capabilities", {}), *commands):
                    request = json.dumps({"execute": name, "arguments": arguments})
                    connection.sendall(request.encode())
                    answer = next(m for m in map(json.loads, lines) if {"return", "error"} & {*m})
                    if "error" in answer:
                        raise LabError(f"QEMU refused {name}: {answer['error']}")
            except (OSError, StopIteration) as error:
                raise LabError(f"the QEMU of guest {self.name} does not answer") from error
