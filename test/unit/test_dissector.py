#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-2-Clause
"""The Wireshark dissector has every name that the native codec has, under the same number."""

import re
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
DISSECTOR = "conf/wireshark/qplink.lua"


def read(path):
    return (SOURCE / path).read_text(encoding="utf-8")


def enum(path, name, prefix):
    """Maps values to names. For a set of flags, it maps the numbers of the bits."""
    text = re.sub(r"(?s)/\*.*?\*/", "", read(path))
    members = re.search(rf"(?s)\benum {name} {{(.*?)}}", text)[1].split(",")
    names, value = {}, -1
    for member in filter(None, map(str.strip, members)):
        word, given = re.fullmatch(rf"{prefix}(\w+)(?:\s*=\s*(?:1 << )?(\w+))?", member).groups()
        value = int(given, 0) if given else value + 1
        names[value] = word.lower()
    return names


def table(name):
    entries = re.search(rf"(?ms)^local {name} = {{$(.*?)^}}", read(DISSECTOR))[1]
    found = re.findall(r'(?m)^\t\[(\d+)\] = (?:{ )?"(\w+)"', entries)
    return {int(value): word.lower() for value, word in found}


def defined(path, name):
    return int(re.search(rf"#define {name} (0x[0-9a-f]+|\d+)", read(path))[1], 0)


class Dissector(unittest.TestCase):
    maxDiff = None

    def test_it_has_every_message(self):
        operations = enum("proto/codec/msg.h", "msg_op", "MSG_")
        del operations[0]
        operations[defined("proto/codec/refusal.h", "REFUSAL_OP")] = "refusal"
        self.assertEqual(table("OPERATIONS"), operations)

    def test_it_has_every_other_name(self):
        for name, *origin in (
            ("EXTENSIONS", "proto/codec/native.h", "native_extension", "NATIVE_EXTENSION_"),
            ("REASONS", "proto/include/qplink/types.h", "qplink_reason", "QPLINK_REASON_"),
            ("REFUSALS", "proto/codec/refusal.h", "refusal_kind", "REFUSAL_"),
            ("FEATURES", "proto/codec/msg.h", "peer_feature", "PEER_FEATURE_"),
            ("PORT_FLAGS", "proto/qp/negotiate.h", "port_flag", "PORT_"),
            ("QP_TYPES", "proto/qp/negotiate.h", "qp_kind", "QP_"),
            ("FABRICS", "proto/qp/negotiate.h", "fabric_kind", "FABRIC_"),
        ):
            with self.subTest(name):
                self.assertEqual(table(name), enum(*origin))

    def test_it_has_the_version_and_the_default_port(self):
        for name, *origin in (
            ("VERSION", "proto/codec/native.h", "NATIVE_VERSION_MAX"),
            ("DEFAULT_PORT", "proto/include/qplink/types.h", "QPLINK_DEFAULT_PORT"),
        ):
            self.assertRegex(read(DISSECTOR), rf"(?m)^local {name} = {defined(*origin)}$")


if __name__ == "__main__":
    unittest.main()
