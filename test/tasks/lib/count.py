# SPDX-License-Identifier: BSD-2-Clause
"""Prints how many tests of a JUnit report passed, and how many failed."""

import sys
from xml.etree import ElementTree


def main(report: str) -> None:
    cases = ElementTree.parse(report).iter("testcase")
    outcomes = [{child.tag for child in case} for case in cases if case.get("name")]
    passed = sum(not tags & {"failure", "error", "skipped"} for tags in outcomes)
    failed = sum(bool(tags & {"failure", "error"}) for tags in outcomes)
    print(passed, failed)


if __name__ == "__main__":
    main(sys.argv[1])
