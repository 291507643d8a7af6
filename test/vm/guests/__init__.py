# SPDX-License-Identifier: BSD-2-Clause
"""Two QEMU guests with Soft-RoCE, driven from the build machine."""

from .pair import open_counted_guest, open_pair

__all__ = ["open_counted_guest", "open_pair"]
