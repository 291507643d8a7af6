# SPDX-License-Identifier: BSD-2-Clause
"""Gives every test in this folder the fixtures of the lab, and those for two applications."""

import pytest

pytest.register_assert_rewrite("support")
pytest_plugins = ["lab.plugin", "support.fixtures", "support.release"]
