#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-2-Clause
"""The layer checker, with the project's own table, on a small tree with one fault planted."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

CHECKER = Path(__file__).resolve().parents[1] / "tasks/lib/layers.py"


class Layers(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.top = Path(folder.name)
        self.table = CHECKER.with_suffix(".txt")
        for name in (
            "README.md .gitignore proto/base/wire.h lib/include/qplink.h lib/base/loop.h"
            " lib/ipc/socket.h lib/conn/conn.h lib/context.h daemon/daemon.h test/unit/fake.h"
            " daemon/rdma/path/path.h"
        ).split():
            self.write(name, "")
        self.write("lib/conn/conn.h", '#include "proto/base/wire.h"\n#include <stdio.h>\n')
        self.write("lib/cli/cli.h", "#include <qplink.h>\n")
        self.write("daemon/rdma/device.h", '#include "path/path.h"\n')
        self.write("test/unit/fake.h", '#include "daemon/daemon.h"\n#include "lib/context.h"\n')

    def write(self, name, text):
        (self.top / name).parent.mkdir(parents=True, exist_ok=True)
        (self.top / name).write_text(text, encoding="utf-8")

    def compile(self, name, defines, calls=None, object_name=None):
        call = f"void {calls}(void); {calls}();" if calls else ""
        self.write(name, f"void {defines}(void) {{ {call} }}\n")
        built = self.top / "build" / (object_name or Path(name).with_suffix(".o"))
        built.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["cc", "-c", name, "-o", built], cwd=self.top, check=True)
        return built

    def run_checker(self, *paths):
        names = [path.relative_to(self.top) for path in self.top.rglob("*")]
        return subprocess.run(
            [sys.executable, CHECKER, self.table, "build", *paths],
            input="".join(f"{name}\n" for name in names if name.parts[0] != "build"),
            cwd=self.top,
            capture_output=True,
            text=True,
        )

    def faults(self, *paths):
        result = self.run_checker(*paths)
        self.assertEqual((result.returncode, result.stderr), (1 if result.stdout else 0, ""))
        return result.stdout.splitlines()

    def assert_one_fault(self, pattern):
        faults = self.faults()
        self.assertEqual(len(faults), 1, faults)
        self.assertRegex(faults[0], pattern)

    def test_a_sound_tree_passes(self):
        self.compile("lib/base/loop.c", "loop_run")
        self.compile("lib/conn/conn.c", "qplink_connect", calls="loop_run")
        self.compile("lib/cli/ping.c", "ping", calls="qplink_connect")
        self.assertEqual(self.faults(), [])

    def test_an_upward_include_fails_however_it_is_spelled(self):
        expected = "lib/base/loop.h:3: includes lib/conn/conn.h, but lib/base may not use lib/conn"
        for line in (
            '#include "lib/conn/conn.h"',
            '#include "../conn/conn.h"',
            '#include "lib/base/../conn/conn.h"',
            "#include <lib/conn/conn.h>",
            "#include <../conn/conn.h>",
            ' #  include/* why */"lib/conn/conn.h"',
        ):
            with self.subTest(line):
                self.write("lib/base/loop.h", f"/* Two\n * lines */\n{line}\n")
                self.assertEqual(self.faults(), [f"{expected} [include]"])

    def test_an_include_against_the_table_fails(self):
        for source, header in (
            ("lib/verbs/qp.h", "lib/ipc/socket.h"),
            ("lib/conn/listener.h", "lib/context.h"),
            ("daemon/report/doctor/doctor.h", "daemon/daemon.h"),
            ("daemon/base/log.h", "lib/include/qplink.h"),
            ("daemon/main.h", "test/unit/fake.h"),
            ("lib/cli/ping.h", "proto/base/wire.h"),
            ("lib/rdmacm/id.h", "lib/base/loop.h"),
            ("lib/examples/common.h", "lib/cli/cli.h"),
        ):
            with self.subTest(source):
                self.write(source, f'#include "{header}"\n')
                self.assert_one_fault(rf"^{source}:1: includes {header}, .* \[include\]$")
            self.write(source, "")

    def test_an_include_through_a_macro_fails(self):
        self.write("lib/base/loop.h", '#define UP "lib/conn/conn.h"\n#include UP\n')
        self.assert_one_fault(r"^lib/base/loop.h:2: .* \[include\]$")

    def test_an_include_in_a_comment_passes(self):
        self.write("lib/base/loop.h", '/*\n#include "lib/conn/conn.h"\n*/\n')
        self.assertEqual(self.faults(), [])

    def test_a_cycle_of_symbols_fails(self):
        self.compile("lib/base/loop.c", "loop_run", "conn_serve", "lib/base/.libs/loop.o")
        self.compile("lib/ipc/socket.c", "socket_read", "loop_run", "lib/ipc/lib_x_la-socket.o")
        self.compile("lib/conn/conn.c", "conn_serve", calls="socket_read")
        expected = (
            "lib/base/loop.c: uses conn_serve of lib/conn/conn.c, but lib/base may not use"
            " lib/conn; the cycle closes as lib/conn/conn.c uses socket_read of lib/ipc/socket.c,"
            " lib/ipc/socket.c uses loop_run of lib/base/loop.c [cycle]"
        )
        self.assertEqual(self.faults(), [expected])

    def test_a_sideways_symbol_fails_without_a_cycle(self):
        self.compile("lib/ipc/socket.c", "socket_read")
        self.compile("lib/verbs/qp.c", "qp_create", calls="socket_read")
        self.assert_one_fault(r"^lib/verbs/qp.c: uses socket_read of lib/ipc/.* \[symbol\]$")

    def test_two_programs_may_define_one_name(self):
        self.compile("lib/base/loop.c", "loop_run")
        self.compile("daemon/base/loop.c", "loop_run")
        self.compile("lib/conn/conn.c", "conn_serve", calls="loop_run")
        self.compile("daemon/main.c", "start", calls="loop_run")
        self.assertEqual(self.faults(), [])

    def test_stale_objects_do_not_count(self):
        self.compile("lib/conn/conn.c", "conn_serve", calls="loop_run")
        self.compile("lib/base/old.c", "old", calls="conn_serve")
        (self.top / "lib/base/old.c").unlink()
        os.utime(self.compile("lib/base/loop.c", "loop_run", calls="conn_serve"), (1, 1))
        self.compile("lib/base/loop.c", "loop_run", object_name="lib/base/.libs/loop.o")
        self.assertEqual(self.faults(), [])

    def test_a_source_without_a_current_object_fails(self):
        built = self.compile("lib/base/loop.c", "loop_run")
        os.utime(built, (1, 1))
        self.assert_one_fault(r"^lib/base/loop.c: .* \[unbuilt\]$")
        built.unlink()
        self.assert_one_fault(r"^lib/base/loop.c: .* \[unbuilt\]$")

    def test_a_folder_without_a_row_fails(self):
        self.write("daemon/extra/extra.h", "")
        self.assert_one_fault(r"^daemon/extra/extra.h: daemon/extra has no row .* \[folder\]$")

    def test_a_new_top_level_entry_fails(self):
        self.write("scripts/setup.sh", "")
        self.assert_one_fault(r"^scripts: the top level holds only .* \[top-level\]$")

    def test_paths_choose_the_faults_that_are_reported(self):
        self.write("lib/base/loop.h", '#include "lib/conn/conn.h"\n')
        self.assertEqual(self.faults("daemon"), [])
        self.assertEqual(len(self.faults("./lib/base/")), 1)

    def test_a_table_with_a_cycle_is_refused(self):
        self.write(".table", "lib/base lib/conn\nlib/conn lib/base\n")
        self.table = ".table"
        result = self.run_checker()
        self.assertEqual(result.returncode, 1)
        self.assertEqual(result.stderr, ".table:1: lib/conn has no row above this one\n")


if __name__ == "__main__":
    unittest.main()
