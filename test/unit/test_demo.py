#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-2-Clause
"""What `./run demo` installs, builds and prints on a fresh machine, whose tools are stand-ins."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
# It notes its arguments, prints 200 lines, and fails if its last argument matches $FAILING.
NOISY_TOOL = """#!/bin/sh
echo "${0##*/} $*" >>"$CALLS"
seq -f "${0##*/} says %g" 200
for last; do :; done
[ "$last" != "$FAILING" ]
"""


class Demo(unittest.TestCase):
    def setUp(self):
        self.top = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.top)
        for path in (SOURCE / "run", *SOURCE.glob("test/tasks/**/*.*")):
            self.write(path.relative_to(SOURCE), path.read_bytes())
        for tool in ("bin/apt-get", "bin/autoreconf", "bin/make", "configure"):
            self.write(tool, NOISY_TOOL.encode())
        self.write("bin/dpkg-query", b"#!/bin/sh\n")
        self.write("bin/sudo", b'#!/bin/sh\nexec "$@"\n')
        self.write("test/vm/demo.py", b"import sys; print('the product on', sys.argv[1])")

    def write(self, name, content):
        path = self.top / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        path.chmod(0o755)

    def demo(self, failing="nothing"):
        path, calls = f"{self.top}/bin:{os.environ['PATH']}", str(self.top / "calls")
        env = {"PATH": path, "CALLS": calls, "FAILING": failing}
        argv = [self.top / "run", "demo", "--guests"]
        return subprocess.run(argv, env=env, capture_output=True, text=True, check=False)

    def words_given_to(self, tool):
        calls = map(str.split, (self.top / "calls").read_text().splitlines())
        return {word for call in calls if call[0] == tool for word in call}

    def test_a_few_lines_of_progress_lead_to_the_product(self):
        done = self.demo()

        self.assertEqual((done.returncode, done.stdout), (0, "the product on guests\n"))
        self.assertRegex(done.stderr, r"\A(\[\d+:\d\d\] .*\n){1,6}\Z")
        self.assertIn("make says 200", (self.top / "build-demo/demo.log").read_text())

    def test_nothing_is_installed_or_built_for_the_tests(self):
        self.demo()

        installed, targets = self.words_given_to("apt-get"), self.words_given_to("make")
        self.assertLess({"gcc", "qemu-system-x86", "ibverbs-providers"}, installed)
        for_tests = {"lintian", "fio", "libcmocka-dev", "python3-pytest", "tshark", "libdapl-dev"}
        self.assertEqual(installed & for_tests, set())
        self.assertEqual(targets & {"product", "guest-files", "check-programs"}, {"product"})

    def test_a_failure_shows_the_end_of_the_log(self):
        done = self.demo(failing="product")

        self.assertEqual((done.returncode, done.stdout), (1, ""))
        self.assertIn("make says 200\nrun: the whole log is in build-demo/demo.log\n", done.stderr)
        self.assertLess(done.stderr.count("\n"), 40)


if __name__ == "__main__":
    unittest.main()
