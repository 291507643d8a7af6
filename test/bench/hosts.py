# SPDX-License-Identifier: BSD-2-Clause
"""The two machines of a benchmark: guests of the lab, or real hosts reached through a shell."""

import json
import shlex
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Protocol

import lab
from guests import open_pair
from lab import Event, Unmet

PATIENCE = 600.0
FOLDER = "/tmp/qplink-bench"


class Program(Protocol):
    pid: int

    def line(self, text: str) -> str:
        """Waits for the next line of output that holds the text."""

    def stop(self) -> None:
        ...


def event(program: Program, name: str) -> Event:
    found: Event = json.loads(program.line(f'"event":"{name}"'))
    return found


class Machine(Protocol):
    ip: str

    def start(self, argv: list[str], env: Mapping[str, str]) -> Program:
        ...

    def sh(self, script: str) -> str:
        ...

    def read(self, path: str) -> str:
        ...

    def library(self, name: str) -> str:
        ...

    def sample_cpu_times(self) -> list[str]:
        """The first line of /proc/stat, twice, a moment apart."""


@contextmanager
def running(
    machine: Machine, argv: list[str], env: Mapping[str, str] | None = None
) -> Iterator[Program]:
    program = machine.start(argv, env or {})
    try:
        yield program
    finally:
        program.stop()


def settle(machines: tuple[Machine, Machine]) -> None:
    """Waits until the last run's QPs are torn down, as shown by idle CPUs."""

    def is_idle(machine: Machine) -> bool:
        before, after = (
            [int(word) for word in line.split()[1:9]] for line in machine.sample_cpu_times()
        )
        return (after[3] - before[3]) * 9 >= (sum(after) - sum(before)) * 8

    for _ in range(400):
        if all(lab.together(*(partial(is_idle, machine) for machine in machines))):
            return
    raise Unmet("the hosts are busy with something else")


class GuestProgram:
    def __init__(self, process: lab.Process) -> None:
        self.process = process
        self.pid = process.pid

    def line(self, text: str) -> str:
        return self.process.expect_line(text, timeout=PATIENCE).string

    def stop(self) -> None:
        self.process.kill()


class Guest:
    def __init__(self, host: lab.Host) -> None:
        self.host = host
        self.ip = host.ip

    def start(self, argv: list[str], env: Mapping[str, str]) -> Program:
        return GuestProgram(self.host.start(argv, env=dict(env)))

    def sh(self, script: str) -> str:
        return self.host.sh(script).stdout

    def read(self, path: str) -> str:
        return self.host.read(path)

    def library(self, name: str) -> str:
        return self.host.library(name)

    def sample_cpu_times(self) -> list[str]:
        before = self.read("/proc/stat")
        time.sleep(0.15)
        return [before, self.read("/proc/stat")]


class RemoteProgram:
    def __init__(self, host: "Remote", command: str) -> None:
        self.host = host
        self.seen: list[str] = []
        self.process = subprocess.Popen(
            [*host.shell, f"echo pid $$; exec {command}"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        self.pid = int(self.line("pid ").split()[-1])

    def line(self, text: str) -> str:
        for line in self.process.stdout or ():
            self.seen.append(line)
            if text in line:
                return line
        raise Unmet(f"no '{text}' from {self.host.ip}:\n{''.join(self.seen[-10:])}")

    def stop(self) -> None:
        if self.process.poll() is None:
            with suppress(Unmet):
                self.host.sh(f"kill {self.pid}")
        self.process.communicate()


class Remote:
    """A real host. The build's programs are copied to a folder there."""

    def __init__(self, shell: str, host: str) -> None:
        self.shell = [*shlex.split(shell), host]
        self.ip = host.rpartition("@")[2]
        programs = ["daemon/qplinkd", "lib/cli/.libs/qplink", "test/bench/.libs/bench-mesh"]
        programs += ["test/bench/bench-floor", "test/bench/bench-rdmacm"]
        programs += ["lib/.libs/libqplink.so.1", "lib/rdmacm/.libs/libqplink-rdmacm.so"]
        programs += ["test/bench/.libs/slow-verbs.so"]
        pack = ["tar", "-ch", "-C", str(lab.build_folder()), "--transform=s|.*/||", *programs]
        archive = subprocess.run(pack, check=True, stdout=subprocess.PIPE).stdout
        unpack = f"mkdir -m 700 {FOLDER}-bin && tar -x -C {FOLDER}-bin"
        subprocess.run([*self.shell, unpack], input=archive, check=True)

    def close(self) -> None:
        self.sh(f"rm -r {FOLDER}-bin")

    def start(self, argv: list[str], env: Mapping[str, str]) -> Program:
        words = shlex.join([*(f"{name}={value}" for name, value in env.items()), *argv])
        paths = f"PATH={FOLDER}-bin:$PATH LD_LIBRARY_PATH={FOLDER}-bin"
        return RemoteProgram(self, f"env {paths} {words}")

    def sh(self, script: str) -> str:
        script = f"export PATH={FOLDER}-bin:$PATH LD_LIBRARY_PATH={FOLDER}-bin; {script}"
        done = subprocess.run([*self.shell, script], capture_output=True, text=True)
        if done.returncode:
            raise Unmet(f"{script} failed on {self.ip}: {done.stderr}")
        return done.stdout

    def read(self, path: str) -> str:
        return self.sh(f"cat {shlex.quote(path)}")

    def library(self, name: str) -> str:
        return f"{FOLDER}-bin/{name}"

    def sample_cpu_times(self) -> list[str]:
        sample = 'read -r line </proc/stat; echo "$line"'
        return self.sh(f"{sample}; sleep 0.5; {sample}").splitlines()


@contextmanager
def open_machines(hosts: list[str] | None, shell: str) -> Iterator[tuple[Machine, Machine]]:
    """The caller's machine and the listener's, each with a scratch folder."""
    with ExitStack() as stack:
        machines: list[Machine] = []
        if hosts:
            for host in hosts:
                remote = Remote(shell, host)
                stack.callback(remote.close)
                machines.append(remote)
        else:
            for guest in stack.enter_context(open_pair()):
                stack.enter_context(guest.scope())
                machines.append(Guest(guest))
        for machine in machines:
            machine.sh(f"mkdir -m 700 {FOLDER}")
            stack.callback(machine.sh, f"rm -r {FOLDER}")
        yield machines[0], machines[1]
