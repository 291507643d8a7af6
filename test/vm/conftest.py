# SPDX-License-Identifier: BSD-2-Clause
"""Gives every test in this folder the lab's fixtures."""

pytest_plugins = ["lab.plugin"]
