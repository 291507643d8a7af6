#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-2-Clause
"""The configuration files that a release accepted still load, and give the values that it gave.

Beside each NAME.conf lies NAME.printed, the output of that release's `qplinkd -n -c NAME.conf`.
"""

import os
import re
import subprocess
import unittest
from pathlib import Path

QPLINKD = os.path.abspath(os.environ.get("QPLINKD", "daemon/qplinkd"))
FILES = sorted(Path(__file__).resolve().parent.glob("*/settings/*.conf"))
# These would replace two of the defaults.
UNSET = ("QPLINK_SOCKET", "CREDENTIALS_DIRECTORY")
# A file that leaves one of these limits out gets today's higher default.
RAISED_DEFAULTS = {("[daemon]", "workers"): ["64"]}


def values(printed):
    """Maps each section and key to its values, since a list takes several lines."""
    found, section = {}, None
    for line in printed.split("\n"):
        if line.startswith("["):
            section = line
        elif line and not line.startswith("#"):
            key, value = line.split(" = ", 1)
            found.setdefault((section, key), []).append(value)
    return found


class ReleasedFiles(unittest.TestCase):
    maxDiff = None

    def test_each_gives_the_same_values(self):
        env = {name: value for name, value in os.environ.items() if name not in UNSET}
        self.assertTrue(FILES)
        for path in FILES:
            with self.subTest(path.name):
                result = subprocess.run(
                    [QPLINKD, "-n", "-c", path], capture_output=True, env=env, timeout=60
                )
                self.assertEqual(result.returncode, 0, result.stderr)
                then = values(path.with_suffix(".printed").read_bytes().decode())
                now = values(result.stdout.decode())
                self.assertTrue(then)
                for key, value in RAISED_DEFAULTS.items():
                    if not re.search(rf"(?im)^\s*{key[1]}\s*=".encode(), path.read_bytes()):
                        then[key] = value
                self.assertEqual({key: now.get(key) for key in then}, then)


if __name__ == "__main__":
    unittest.main()
