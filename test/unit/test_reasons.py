#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-2-Clause
"""The troubleshooting guide has a row for each reason, with its errno and some advice."""

import re
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]


def found(pattern, path):
    return re.findall(pattern, (SOURCE / path).read_text(encoding="utf-8"), re.M)


class Reasons(unittest.TestCase):
    def test_the_guide_matches_the_table(self):
        codes = found(r"^\tQPLINK_REASON_(\w+) = [1-9]", "proto/include/qplink/types.h")
        table = found(r'^\tREASON\(\w+, "(\w+)", (E\w+),', "proto/base/fault.c")
        guide = found(r"^\| `(\w+)` \| (E[A-Z]+) \| [^|]+ \| [^|]+ \|$", "doc/troubleshooting.md")
        self.assertIn(("no_service", "ECONNREFUSED"), table)
        self.assertEqual([name for name, _ in table], [code.lower() for code in codes])
        self.assertEqual(guide, table)


if __name__ == "__main__":
    unittest.main()
