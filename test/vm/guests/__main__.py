# SPDX-License-Identifier: BSD-2-Clause
"""./run lab: keeps a pair of guests between test runs, and runs commands in them."""

import argparse
import os
import select
import shutil
import sys
import termios
import time
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from lab import USERS, Host, LabError, Process, Unmet, together

from . import kernel
from .pair import KEEP, machines, open_pair, power_off
from .turn import STATE, my_turn


def _relay(process: Process, timeout: float) -> int:
    """Joins the process to our own streams until it ends."""
    deadline = time.monotonic() + timeout
    shown = {"out": 0, "err": 0}
    inputs = [sys.stdin]
    while time.monotonic() < deadline:
        running = process.running
        for stream, target in (("out", sys.stdout), ("err", sys.stderr)):
            start = shown[stream]
            shown[stream] += target.buffer.write(process.output(stream)[start:])
            target.flush()
        if not running:
            status = process.wait()
            return status if status >= 0 else 128 - status
        if select.select(inputs, [], [], 0.02)[0]:
            if data := os.read(sys.stdin.fileno(), 4096):
                with suppress(ProcessLookupError, BrokenPipeError):
                    process.write(data)
            else:
                process.close_stdin()
                inputs.clear()
    raise LabError(f"stopped after {timeout:g} s; see --timeout")


@contextmanager
def _raw_terminal() -> Iterator[None]:
    if not sys.stdin.isatty():
        raise LabError("shell needs a terminal; use exec")
    saved = termios.tcgetattr(sys.stdin)
    tty.setraw(sys.stdin)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, saved)


def fetch(_: argparse.Namespace) -> int:
    """download the guests' kernel ahead of the first boot"""
    kernel.prepare()
    return 0


def up(_: argparse.Namespace) -> int:
    """boot a pair and keep it for later runs"""
    with open_pair():
        KEEP.touch()
    return 0


def down(_: argparse.Namespace) -> int:
    """end the kept pair"""
    with my_turn():
        KEEP.unlink(missing_ok=True)
        power_off("agent")
        power_off("systemd")
    return 0


def status(_: argparse.Namespace) -> int:
    """show the guests and who is using them"""
    for machine in machines("agent"):
        print(f"{machine.name}: {'up' if machine.is_alive() else 'down'}")
    for place, ticket in enumerate(sorted(STATE.glob("ticket-*"))):
        with suppress(FileNotFoundError):
            print(f"{'waiting' if place else 'in use'}: {ticket.read_text()}")
    return 0


def refresh(_: argparse.Namespace) -> int:
    """let the guests see files that have changed on this machine"""
    with open_pair() as pair:
        together(*(guest.refresh for guest in pair.guests))
    return 0


def shell(options: argparse.Namespace) -> int:
    """open a shell in a guest"""
    columns, rows = shutil.get_terminal_size()
    start = rf"stty rows {rows} cols {columns}; PS1='\u@\h:\w\$ ' exec bash --norc"
    argv = ["script", "-qec", start, "/dev/null"]
    env = {"TERM": os.environ.get("TERM", "dumb"), "SHELL": "/bin/bash"}
    with _host(options) as host, _raw_terminal():
        return _relay(host.start(argv, user=options.user, env=env), float("inf"))


def execute(options: argparse.Namespace) -> int:
    """run a command in a guest; a single word goes through sh"""
    argv = options.command if len(options.command) > 1 else ["sh", "-c", *options.command]
    with _host(options) as host:
        return _relay(host.start(argv, user=options.user), options.timeout)


@contextmanager
def _host(options: argparse.Namespace) -> Iterator[Host]:
    with open_pair() as pair:
        host, peer = (pair.a, pair.b) if options.host == "a" else (pair.b, pair.a)
        helper = peer.start(["sh", "-c", options.peer]) if options.peer else None
        yield host
        for line in (helper.stdout + helper.stderr).splitlines() if helper else ():
            print(f"{peer.name}| {line}", file=sys.stderr)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run lab", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="ACTION")
    for action in (fetch, up, down, status, refresh, shell, execute):
        name = "exec" if action is execute else action.__name__
        command = commands.add_parser(name, help=action.__doc__)
        command.set_defaults(action=action)
        if action in (shell, execute):
            command.add_argument("--user", choices=USERS, default="root")
            command.add_argument("--peer", metavar="SCRIPT", help="run this in the other guest")
            command.add_argument("host", choices=("a", "b"))
        if action is execute:
            command.add_argument("--timeout", type=float, default=60, metavar="SECONDS")
            command.add_argument("command", nargs=argparse.PARSER)
    options = parser.parse_args()
    try:
        return int(options.action(options))
    except (LabError, Unmet) as error:
        print(f"lab: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
