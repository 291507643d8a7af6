#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-2-Clause
"""qplinkd as a process: its command line, signals and messages to the service manager."""

import contextlib
import os
import re
import signal
import socket
import struct
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

QPLINKD = os.path.abspath(os.environ.get("QPLINKD", "daemon/qplinkd"))
SAMPLE = Path(__file__).resolve().parents[2] / "conf" / "qplinkd.conf"
DEADLINE = 60
HELLO, QUERY, ENDED, DONE = 1, 15, 37, 41


def run(*arguments):
    return subprocess.run(
        [QPLINKD, *arguments], capture_output=True, text=True, timeout=DEADLINE, check=False
    )


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class WithFolder(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.conf = self.folder / "qplinkd.conf"


class CommandLine(WithFolder):
    def test_help_and_version(self):
        self.assertIn("SECTION.KEY=VALUE", run("--help").stdout)
        self.assertRegex(run("--version").stdout, r"^qplinkd \d+\.\d+")

    def test_wrong_usage_exits_with_2(self):
        for arguments in (["-x"], ["-c"], ["extra"], ["-c", "a", "-c", "b"]):
            self.assertEqual(run("-n", *arguments).returncode, 2, arguments)

    def test_a_missing_file_exits_with_1(self):
        result = run("-n", "-c", self.conf)
        self.assertEqual((result.returncode, result.stdout), (1, ""))
        self.assertIn(f"{self.conf}: cannot open", result.stderr)

    def test_the_sample_shows_the_defaults(self):
        text, count = re.subn(r"(?m)^#(?!socket)(?=\w)", "", SAMPLE.read_text())
        self.assertGreater(count, 40)
        self.conf.write_text(text)
        defaults = run("-n", "-c", os.devnull).stdout
        self.assertIn("port = 7620\n", defaults)
        self.assertEqual(run("-n", "-c", self.conf).stdout, defaults)

    def test_the_security_page_has_every_limit_and_its_default(self):
        page = (SAMPLE.parents[1] / "doc" / "security.md").read_text()
        section = run("-n", "-c", os.devnull).stdout.split("[limits]")[1].split("[")[0]
        self.assertEqual(
            sorted(re.findall(r"(?m)^\| `limits\.(\w+)` \| (\S+) \|", page)),
            sorted(re.findall(r"(\w+) = (\S+)", section)),
        )


class WithDaemon(WithFolder):
    def setUp(self):
        super().setUp()
        self.log = self.folder / "log"
        self.manager = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.addCleanup(self.manager.close)
        self.manager.bind(str(self.folder / "notify"))
        self.manager.settimeout(DEADLINE)

    def start(self, settings, **environment):
        self.conf.write_text(settings)
        options = ["-o", "network.listen=127.0.0.1", "-o", f"network.port={free_port()}"]
        environment["QPLINK_SOCKET"] = str(self.folder / "qplinkd.sock")
        environment["NOTIFY_SOCKET"] = self.manager.getsockname()
        with self.log.open("w") as log:
            self.daemon = subprocess.Popen(
                [QPLINKD, "-c", self.conf, *options], env={**os.environ, **environment}, stderr=log
            )
        self.addCleanup(self.daemon.wait)
        self.addCleanup(self.daemon.kill)
        self.told_until("READY=1")

    def told_until(self, wanted):
        told = []
        while wanted not in told:
            told += self.manager.recv(4096).decode().splitlines()
        return "\n".join(told)

    def reload(self, settings):
        self.conf.write_text(settings)
        self.daemon.send_signal(signal.SIGHUP)
        self.told_until("RELOADING=1")
        return self.told_until("READY=1")

    def await_log(self, words):
        """A thread of its own writes the log, so a line may follow what it tells of."""
        deadline = time.monotonic() + DEADLINE
        while words not in self.log.read_text():
            self.assertLess(time.monotonic(), deadline, self.log.read_text())
            os.sched_yield()

    def stop(self, number=signal.SIGTERM):
        self.daemon.send_signal(number)
        self.told_until("STOPPING=1")
        self.assertEqual(self.daemon.wait(DEADLINE), 0, self.log.read_text())


class Running(WithDaemon):
    def test_ready_is_logged_once_at_any_level(self):
        self.start("[daemon]\nlog_level = error\n")
        self.stop(signal.SIGINT)
        self.assertEqual(len(re.findall(r"\bready\b", self.log.read_text())), 1)

    def test_the_watchdog_is_fed(self):
        self.start("", WATCHDOG_USEC="100000")
        # These take a second. At the pace kept without a watchdog they would miss the deadline.
        deadline = time.monotonic() + DEADLINE
        for _ in range(20):
            self.told_until("WATCHDOG=1")
            self.assertLess(time.monotonic(), deadline)
        self.stop()

    def test_a_good_file_applies_except_what_needs_a_restart(self):
        self.start("[daemon]\nlog_level = warning\n")
        self.assertNotIn("reload failed", self.reload("[daemon]\nworkers = 3\n"))
        self.stop()
        log = self.log.read_text()
        self.assertIn("daemon.workers = 3 needs a restart; until then it stays 64", log)
        self.assertIn("stopping on SIGTERM", log)

    def test_a_bad_file_changes_nothing(self):
        self.start("[daemon]\nlog_level = warning\n")
        self.assertIn("reload failed", self.reload("[daemon]\nlog_level = info\nwrokers = 3\n"))
        self.stop()
        log = self.log.read_text()
        self.assertIn(f"{self.conf}:3: unknown key 'wrokers'", log)
        self.assertNotIn("stopping on SIGTERM", log)


def frame(op, handle, body=b""):
    return struct.pack("!HBQH", 13 + len(body), op, handle, 0) + body


def query(topic, handle):
    return frame(QUERY, handle, struct.pack("!H", len(topic)) + topic + bytes(7))


class Clients(WithDaemon):
    """Clients that speak doc/wire-format.md, as the library never would."""

    def connect(self):
        client = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.addCleanup(client.close)
        client.settimeout(DEADLINE)
        client.connect(str(self.folder / "qplinkd.sock"))
        client.send(frame(HELLO, 0, b"QPLC" + struct.pack("!BBQI", 1, 1, 1, 0)))
        return client

    def endings(self, client, count):
        """The bodies of DONE and ENDED: @count of them, or as many as come before the end."""
        seen = []
        while len(seen) < count and (packet := client.recv(32768)):
            while packet:
                length, op = struct.unpack_from("!HB", packet)
                seen += [packet[13:length]] if op in (ENDED, DONE) else []
                packet = packet[length:]
        return seen

    def assert_serves(self):
        client = self.connect()
        client.send(query(b"status", 1))
        self.assertEqual(self.endings(client, 1), [b""])

    def ask_without_reading(self, count):
        client = self.connect()
        client.send(b"".join(query(b"metrics", handle) for handle in range(1, count + 1)))
        # The second of these is served in a later pass of the loop than all the queries.
        self.assert_serves()
        self.assert_serves()
        return client

    def test_a_client_that_does_not_read_is_not_read_and_loses_nothing(self):
        self.start("[limits]\noutput = 16KiB\n")
        client, sent = self.connect(), 0

        def fill_the_socket():
            count = 0
            with contextlib.suppress(BlockingIOError):
                while count < 1000:
                    client.send(query(b"status", 1 + sent + count))
                    count += 1
            return count

        client.setblocking(False)
        while count := fill_the_socket():
            sent += count
            self.assertLess(sent, 20000)
            self.assert_serves()
            self.assert_serves()

        client.settimeout(DEADLINE)
        self.assertEqual(len(self.endings(client, sent)), sent)
        self.stop()

    def test_queries_are_refused_while_their_answers_pile_up(self):
        self.start("[limits]\noutput = 16KiB\n")
        client = self.ask_without_reading(1000)
        endings = self.endings(client, 1000)
        self.assertEqual((len(endings), endings[0]), (1000, b""))
        self.assertIn(b"limits.output", endings[-1])
        client.send(query(b"status", 1001))
        self.assertEqual(self.endings(client, 1), [b""])
        self.stop()

    def test_unread_output_is_charged_to_the_user(self):
        self.start("[limits]\noutput = 2MiB\nuser_output = 3MiB\n")
        first, second = (self.ask_without_reading(1000) for _ in range(2))
        self.assertLess(len(self.endings(second, 1000)), 1000)
        self.await_log("limits.user_output")
        self.assertEqual(len(self.endings(first, 1000)), 1000)
        self.assertEqual(len(self.endings(self.ask_without_reading(1000), 1000)), 1000)
        self.stop()

    def test_an_unread_descriptor_that_is_slow_to_close_stalls_nobody(self):
        self.start("")
        with socket.create_server(("127.0.0.1", 0)) as never_reads:
            self.daemon.send_signal(signal.SIGSTOP)
            client = self.connect()
            # More than the daemon takes in one read.
            for _ in range(40):
                client.send(b"rubbish")
            with socket.create_connection(never_reads.getsockname()) as slow:
                slow.setblocking(False)
                with contextlib.suppress(BlockingIOError):
                    while True:
                        slow.send(bytes(65536))
                linger = struct.pack("ii", 1, 2 * DEADLINE)
                slow.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
                socket.send_fds(client, [b"last"], [slow.fileno()])
            self.daemon.send_signal(signal.SIGCONT)
            self.assert_serves()
            self.assert_serves()
            self.await_log("malformed")
        self.stop()


if __name__ == "__main__":
    unittest.main()
