# SPDX-License-Identifier: BSD-2-Clause
"""The two ways in which the lab fails a test."""


class LabError(Exception):
    """The lab itself cannot go on: a host does not boot, or has stopped answering."""


class Unmet(AssertionError):
    """Something that a test expected did not happen."""
